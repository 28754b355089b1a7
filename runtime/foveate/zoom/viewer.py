"""Showing windows to the model, in batches, and bringing its answers back to the frame."""

from collections.abc import Iterable

import numpy as np

from foveate.boxes import grown
from foveate.instances import Instances
from foveate.masks import ragged
from foveate.pixels import Placement, fit_into
from foveate.zoom.looks import Looks
from foveate.zoom.windows import zooms
from foveate_engines.engine import Array, Engine, Outputs
from foveate_engines.errors import FoveateError

BATCH = 8
_MIN_UPSCALE_ZOOM = 1.2  # below this, the added detail is lost again in resizing


class Viewer:
    """Runs an `instances` engine on windows, and keeps wanted classes above a score."""

    def __init__(
        self, engine: Engine, upscaler: Engine | None, floor: float, classes: Iterable[str] | None
    ) -> None:
        engine.card.require_task("instances")
        if upscaler:
            upscaler.card.require_task("upscale")
        self.engine, self.upscaler, self._floor = engine, upscaler, floor
        self.wanted = None if classes is None else wanted_labels(engine.card.labels, classes)

    def unseen(self, size_hw: tuple[int, int]) -> Looks:
        card = self.engine.card
        return Looks(Instances.empty(size_hw, card.labels), card.size_hw)

    def look(self, image: Array, windows: Array, looks: Looks) -> Looks:
        """Add what `windows` of `image` show to `looks`."""
        found, weakest = [], []
        for start in range(0, len(windows), BATCH):
            part = windows[start : start + BATCH]
            batch = np.empty((len(part), *looks.model_hw, 3), np.uint8)
            places = [
                fit_into(slot, picture, self.engine.card)
                for slot, picture in zip(batch, self._pictures(image, part), strict=True)
            ]
            outputs = self.engine.run(batch)
            for row, (window, place) in enumerate(zip(part, places, strict=True)):
                slots = {name: values[row] for name, values in outputs.items()}
                found.append(self._in_frame(slots, window, place, looks.size_hw))
                weakest.append(float(slots["scores"].min()) if slots["scores"].size else 0.0)
        return looks.plus(windows, found, weakest)

    def _pictures(self, image: Array, windows: Array) -> Iterable[Array]:
        for (x0, y0, x1, y1), zoom in zip(
            windows.tolist(), zooms(windows, self.engine.card.size_hw), strict=True
        ):
            picture = image[y0:y1, x0:x1]
            # The plain pass stays plain, so that it means the same with every planner.
            if self.upscaler and zoom >= _MIN_UPSCALE_ZOOM and picture.shape != image.shape:
                picture = self.upscaler.run(picture[None])["image_up"][0]
            yield picture

    def _in_frame(
        self, slots: Outputs, window: Array, place: Placement, size_hw: tuple[int, int]
    ) -> Instances:
        card = self.engine.card
        kept = np.flatnonzero(slots["scores"] >= self._floor)
        if self.wanted is not None:
            kept = kept[self.wanted[slots["labels"][kept]]]
        x0, y0, x1, y1 = window.tolist()
        scale = np.array([(x1 - x0) / place.width, (y1 - y0) / place.height] * 2)
        loose = (slots["boxes"][kept] - [place.left, place.top] * 2) * scale + [x0, y0] * 2
        boxes = np.minimum(np.maximum(loose, [x0, y0] * 2), [x1, y1] * 2)
        in_picture = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
        kept = kept[in_picture]
        return Instances(
            boxes[in_picture],
            slots["scores"][kept],
            slots["labels"][kept],
            size_hw,
            card.labels,
            ragged(slots["masks"][kept]) if "masks" in slots else None,
            grown(loose[in_picture], card.mask_margin * scale[:2]),
        )


def wanted_labels(labels: tuple[str, ...], classes: Iterable[str]) -> Array:
    """Bool for each label: whether `classes` names it, in any letter case."""
    known = [label.casefold() for label in labels]
    asked = [
        name.strip().casefold() for name in ([classes] if isinstance(classes, str) else classes)
    ]
    if unknown := [name for name in asked if name not in known]:
        raise FoveateError(f"The model has no class '{unknown[0]}'. It has: {', '.join(labels)}")
    return np.isin(known, asked)
