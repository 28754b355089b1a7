"""`foveate segment`: photos and video in, COCO and overlays out."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path

from foveate.instances import Instances
from foveate.io.coco import coco_writer
from foveate.io.drawing import draw_instances
from foveate.io.frame import Frame
from foveate.io.sources import Source, find_sources
from foveate.jobs.overlays import Overlays
from foveate.jobs.streaming import (
    Progress,
    Tally,
    frames_of,
    logger,
    no_progress,
    ordered_map,
    prefetched,
)
from foveate.zoom.segmenter import Inspector, Segmentation
from foveate_engines.engine import Array
from foveate_engines.errors import FoveateError

Refine = Callable[[Array, Instances], Instances]


def segment_files(
    segmenter: Inspector,
    inputs: Iterable[str | Path],
    output: str | Path,
    *,
    overlays: bool = True,
    refine: Refine | None = None,
    progress: Progress = no_progress,
) -> Tally:
    """Segment files and folders into `output`/instances.json and `output`/overlays."""
    sources, folder, tally = find_sources(inputs), Path(output), Tally()
    total = sum(source.count_frames() for source in sources)

    def work(item: tuple[Source, Frame]) -> tuple[Source, Frame, Segmentation | None]:
        source, frame = item
        try:
            result = segmenter.inspect(frame.image)
        except FoveateError as error:
            tally.fail(f"{frame.name}: {error}")
            return source, frame, None
        if refine:
            result = result._replace(instances=refine(frame.image, result.instances))
        return source, frame, result

    with (
        Overlays(folder / "overlays", sources) if overlays else nullcontext() as drawn,
        coco_writer(folder / "instances.json", segmenter.card.labels) as coco,
    ):
        frames = prefetched(frames_of(sources, tally))
        for source, frame, result in ordered_map(work, frames, segmenter.lanes):
            if result is None:
                continue
            timing = {"frame": frame.number, "time": float(frame.time)} if source.is_video else {}
            coco.add(frame.name, result.instances, model_calls=len(result.windows), **timing)
            if drawn:
                drawn.add(source, frame, draw_instances(frame.image, result.instances))
            if result.crowded:
                logger.warning(
                    f"{frame.name} holds more objects than the model has slots, so some may be "
                    "missing. Raise --windows, or export with more --detections."
                )
            tally.frames, tally.instances = coco.image_count, coco.instance_count
            progress(tally.frames, total)
    return tally
