"""The part of a photo round one mask, and what a method makes of it."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from foveate.masks import THRESHOLD, Patch, render
from foveate_engines.engine import Array

MAX_SIDE = 320  # the paper's crops end near here, and a larger object needs no more detail
_MARGIN = 0.2
_MIN_MARGIN = 4


@dataclass(frozen=True)
class Outcome:
    """A bool mask over the crop, the `path` that led to it, and pictures of the stages."""

    mask: Array
    path: str
    stages: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Crop:
    """RGB pixels and the soft mask over `xyxy` of a photo, shrunk if that is large."""

    image: Array
    soft: Array
    xyxy: tuple[int, int, int, int]

    @classmethod
    def around(cls, photo: Array, patch: Patch) -> "Crop":
        x0, y0, x1, y1 = patch.trimmed().xyxy
        across, down = (max(round(_MARGIN * side), _MIN_MARGIN) for side in (x1 - x0, y1 - y0))
        x0, y0 = max(x0 - across, 0), max(y0 - down, 0)
        x1, y1 = min(x1 + across, photo.shape[1]), min(y1 + down, photo.shape[0])
        image = photo[y0:y1, x0:x1]
        soft: Array = patch.within((x0, y0, x1, y1)).astype(np.float32)
        if (zoom := MAX_SIDE / max(soft.shape)) < 1:
            size = max(round((x1 - x0) * zoom), 1), max(round((y1 - y0) * zoom), 1)
            image, soft = (cv2.resize(a, size, interpolation=cv2.INTER_AREA) for a in (image, soft))
        return cls(np.ascontiguousarray(image), soft, (x0, y0, x1, y1))

    @property
    def mask(self) -> Array:
        return self.soft > THRESHOLD

    def in_photo(self, mask: Array, size_hw: tuple[int, int]) -> Patch:
        return render(mask, np.array(self.xyxy), size_hw)


def der(found: Array, truth: Array) -> float:
    """The paper's duplicate error rate, 100 x (1 - IoU), of two bool masks."""
    either = int(np.count_nonzero(found | truth))
    return 100 * (1 - int(np.count_nonzero(found & truth)) / either) if either else 0.0
