"""`foveate refine` and `foveate tune`: photos with their masks in COCO."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

import msgspec
import numpy as np

from foveate.boxes import ious
from foveate.instances import Instances
from foveate.io.coco import Dataset, Photo, coco_writer, instances_in, locate_photos, read_coco
from foveate.io.drawing import draw_instances
from foveate.io.frame import Frame
from foveate.io.images import read_image, write_image
from foveate.io.sources import Source, claim_output_folder
from foveate.jobs.overlays import Overlays, output_path
from foveate.jobs.streaming import Progress, Tally, no_progress, prefetched
from foveate.masks import Patch, mask_iou
from foveate.pixels import size_of
from foveate.refine.refiner import Refiner, draw_stages
from foveate.refine.tuning import Example, Tuning, tune
from foveate.scoring.instances import paired_photos
from foveate_engines.errors import FoveateError
from foveate_engines.files import check_output, write_atomically

_MIN_MATCH_IOU = 0.15
_MAX_EXAMPLES = 300


def refine_files(
    refiner: Refiner,
    images: Iterable[str | Path],
    masks: Path,
    output: Path,
    *,
    overlays: bool = True,
    debug: bool = False,
    progress: Progress = no_progress,
) -> Tally:
    """Refine the masks of a COCO file into `output`/instances.json."""
    check_output(output / "instances.json", [masks])
    dataset, tally = read_coco(masks), Tally()
    sources = _sources(dataset, images, masks)
    if debug:
        claim_output_folder(output / "debug", sources.values())
    with (
        Overlays(output / "overlays", list(sources.values()))
        if overlays
        else nullcontext() as drawn,
        coco_writer(output / "instances.json", dataset.class_names) as coco,
    ):
        for photo, frame, found in prefetched(_readable(dataset, dataset.images, sources, tally)):
            refined = refiner.refine(frame.image, found)
            coco.add(photo.file_name, refined.instances, refined.paths)
            if drawn:
                drawn.add(
                    sources[photo.file_name], frame, draw_instances(frame.image, refined.instances)
                )
            for number, pair in enumerate(
                zip(refined.crops, refined.outcomes, strict=True) if debug else ()
            ):
                write_image(
                    output_path(output / "debug", f"{frame.name}.{number}", ".png"),
                    draw_stages(*pair),
                )
            tally.frames, tally.instances = coco.image_count, coco.instance_count
            progress(tally.frames, len(dataset.images))
    return tally


def tune_files(
    images: Iterable[str | Path],
    masks: Path,
    truth: Path,
    output: Path,
    progress: Progress = no_progress,
) -> tuple[Tuning, Tally]:
    """Fit refinement to found masks and their labels, and write the settings as TOML."""
    check_output(output, [masks, truth])
    found, labels, tally = read_coco(masks), read_coco(truth), Tally()
    pairs = paired_photos(found, labels)
    np.random.default_rng(0).shuffle(pairs)  # so that a cap takes no one part of the set
    true_photos, true_objects = {p.id: true for p, true in pairs}, labels.by_image()
    examples: list[Example] = []
    for photo, frame, guesses in _readable(
        found, [p for p, _ in pairs], _sources(found, images, masks), tally
    ):
        true = true_photos[photo.id]
        known = instances_in(labels, true, [a for a in true_objects[true.id] if not a.iscrowd])
        matched = [
            Example.of(photo.file_name, frame.image, *pair)
            for pair in matched_masks(guesses, known)
        ]
        examples += [example for example in matched if example.crop.mask.any()]
        if len(examples) >= _MAX_EXAMPLES:
            break
    tuning = tune(examples, progress)
    write_atomically(output, msgspec.toml.encode(tuning.settings))
    return tuning, tally


def matched_masks(found: Instances, truth: Instances) -> Iterator[tuple[Patch, Patch]]:
    """Each label with the found mask that fits it best, if any overlaps it enough."""
    near = ious(truth.boxes[:, None], found.boxes[None]) > 0
    for place in range(len(truth)):
        true = truth.patch(place).hard()
        guesses = [found.patch(index).hard() for index in np.flatnonzero(near[place]).tolist()]
        fits = [mask_iou(guess, true) for guess in guesses]
        if fits and max(fits) >= _MIN_MATCH_IOU:
            yield guesses[int(np.argmax(fits))], true


def _sources(dataset: Dataset, images: Iterable[str | Path], masks: Path) -> dict[str, Source]:
    sources = locate_photos(dataset, images)
    if not sources:
        raise FoveateError(
            f"None of the photos that {masks} lists is among the inputs. "
            "For video, use: foveate segment --refine"
        )
    return sources


def _readable(
    dataset: Dataset, photos: list[Photo], sources: dict[str, Source], tally: Tally
) -> Iterator[tuple[Photo, Frame, Instances]]:
    grouped = dataset.by_image()
    for photo in photos:
        try:
            if photo.file_name not in sources:
                raise FoveateError(f"{photo.file_name} is not among the inputs.")
            image = read_image(sources[photo.file_name].path)
            if size_of(image) != (photo.height, photo.width):
                raise FoveateError(
                    f"{photo.file_name} is not {photo.width}x{photo.height}, as its masks are."
                )
            yield (
                photo,
                Frame(image, sources[photo.file_name].name),
                instances_in(dataset, photo, grouped[photo.id]),
            )
        except FoveateError as error:
            tally.fail(str(error))
