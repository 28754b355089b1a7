"""foveate demo"""

from pathlib import Path

from foveate_cli import options
from foveate_cli.console import logger, progress_bar
from foveate_cli.survey import MIN_SCORE


def demo(
    output: options.OutputFolder = Path("out/demo"), backend: options.Backend = "auto"
) -> None:
    """Render a short flight and survey it with the embedded model."""
    from foveate.jobs.survey import survey_files
    from foveate.survey.rendering import HOLES, render_flight
    from foveate.survey.surveyor import Surveyor

    remark = f"This flight is rendered, not photographed. Its road has {len(HOLES)} potholes."
    logger.info(remark)
    render_flight(output / "flight")
    with (
        options.open_segmenter("potholes", backend, None, min_score=MIN_SCORE) as segmenter,
        progress_bar("Surveying") as progress,
    ):
        tally = survey_files(
            Surveyor(segmenter), [output / "flight"], output, remarks=[remark], progress=progress
        )
    print(f"Found {tally.instances} potholes. Open {output / 'report.html'}")
