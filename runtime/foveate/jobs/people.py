"""`foveate people`: a clip in, masks or a changed video out."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from itertools import chain, count
from pathlib import Path, PurePosixPath

from foveate.ensemble.effects import Effect, apply_effect
from foveate.ensemble.masker import DEFAULT_RATE, PeopleMasker
from foveate.io.frame import Frame
from foveate.io.images import read_image, write_image
from foveate.io.live import STALL_S, LiveSource, is_live
from foveate.io.sources import Source, claim_output_folder, find_sources
from foveate.jobs.streaming import Progress, Tally, frames_of, no_progress, prefetched
from foveate_engines.engine import Array
from foveate_engines.errors import FoveateError
from foveate_engines.files import check_output

Write = Callable[[Frame, Array], None]


def mask_people(
    masker: PeopleMasker,
    clip: str | Path,
    output: str | Path,
    *,
    effect: Effect = "masks",
    background: Path | None = None,
    rate: float = DEFAULT_RATE,
    stop: threading.Event | None = None,
    progress: Progress = no_progress,
) -> Tally:
    """Mask a video, a folder of frames at `rate`, or a camera or stream until `stop` is set."""
    if (effect == "replace-background") != (background is not None):
        raise FoveateError("--background and --effect replace-background go together.")
    behind, tally, live = (
        read_image(background) if background else None,
        Tally(),
        is_live(str(clip)),
    )
    sources = [] if live else find_sources([clip])
    if len(sources) > 1 and any(source.is_video for source in sources):
        raise FoveateError(
            f"{clip} holds video among other files. Give one video, or a folder of frames."
        )
    frames = (
        _live_frames(str(clip), stop or threading.Event())
        if live
        else prefetched(_file_frames(sources, rate, tally))
    )
    total = sum(source.count_frames() for source in sources)
    masked = prefetched(
        (frame, masker.push_soft(frame.image, float(frame.time))) for frame in frames
    )
    if (first := next(masked, None)) is None:
        return tally
    with _writer(effect, Path(output), sources) as write:
        for frame, probability in chain([first], masked):
            write(frame, apply_effect(effect, frame.image, probability, behind))
            tally.frames += 1
            progress(tally.frames, total)
    return tally


def _file_frames(sources: list[Source], rate: float, tally: Tally) -> Iterator[Frame]:
    for place, (source, frame) in enumerate(frames_of(sources, tally)):
        yield (
            frame
            if source.is_video
            else Frame(frame.image, frame.source, None, place / Fraction(rate))
        )


def _live_frames(source: str, stop: threading.Event) -> Iterator[Frame]:
    with closing(LiveSource(source)) as camera:
        numbers, start = count(), None
        for waits in count():
            if stop.is_set():
                return
            if capture := camera.take(0.5):
                start = start or capture.time
                yield Frame(
                    capture.image, camera.name, next(numbers), Fraction(capture.time - start)
                )
            elif start is None and waits > 4 * STALL_S:
                raise FoveateError(f"{camera.name} gave no frame.")


@contextmanager
def _writer(effect: Effect, folder: Path, sources: list[Source]) -> Iterator[Write]:
    if effect != "masks":
        from foveate.io.video import video_writer

        path = folder / f"{effect}.mp4"
        check_output(path, [source.path for source in sources])
        with video_writer(path, next((s.path for s in sources if s.is_video), None)) as add:
            yield lambda frame, picture: add(picture, frame.time)
        return
    claim_output_folder(folder / "masks", sources)
    stems = {source.name: str(PurePosixPath(source.name).with_suffix("")) for source in sources}
    if len(set(stems.values())) < len(stems):
        stems = {name: name for name in stems}  # a.jpg and a.png would share a mask

    def write(frame: Frame, picture: Array) -> None:
        stem = stems[frame.source] if frame.number is None else f"{frame.number:07}"
        write_image(folder / "masks" / f"{stem}.png", picture)

    yield write
