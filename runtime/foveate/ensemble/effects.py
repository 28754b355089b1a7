"""What is done with a mask: blurring either side of it, or a new background."""

from typing import Literal

import cv2
import numpy as np

from foveate.ensemble.members import HALF
from foveate_engines.engine import Array

Effect = Literal["masks", "mask-video", "blur-people", "blur-background", "replace-background"]
_BLUR_SIDE = 48
_FEATHER = np.interp(np.arange(256), [90, 165], [0, 255]).astype(np.uint8)
# Whoever may be a person is blurred: to show a stranger costs more than to blur a wall.
_GENEROUS = np.interp(np.arange(256), [30, 90], [0, 255]).astype(np.uint8)


def apply_effect(
    effect: Effect, image: Array, probability: Array, background: Array | None = None
) -> Array:
    if effect in ("masks", "mask-video"):
        return cv2.threshold(probability, HALF, 255, cv2.THRESH_BINARY)[1]
    if effect == "blur-people":
        rim = np.ones((1 + max(image.shape) // 100,) * 2, np.uint8)
        return _blended(_blurred(image), image, cv2.LUT(cv2.dilate(probability, rim), _GENEROUS))
    behind = _blurred(image) if background is None else _covering(background, image)
    return _blended(image, behind, cv2.LUT(probability, _FEATHER))


def _blurred(image: Array) -> Array:
    height, width = image.shape[:2]
    size = [max(side * 4 * _BLUR_SIDE // max(height, width), 1) for side in (width, height)]
    return cv2.resize(cv2.GaussianBlur(cv2.resize(image, size), (0, 0), 4), (width, height))


def _covering(background: Array, image: Array) -> Array:
    """The middle of `background`, in the shape and size of `image`."""
    zoom = min(
        have / want for have, want in zip(background.shape[:2], image.shape[:2], strict=True)
    )
    height, width = (max(int(side * zoom), 1) for side in image.shape[:2])
    top, left = (background.shape[0] - height) // 2, (background.shape[1] - width) // 2
    return cv2.resize(background[top : top + height, left : left + width], image.shape[1::-1])


def _blended(front: Array, back: Array, alpha: Array) -> Array:
    weight = alpha.astype(np.float32)
    return cv2.blendLinear(front, back, weight, 255 - weight)
