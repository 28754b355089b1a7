"""Random crops that show objects small, turned and in other light."""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from foveate.io.images import read_image
from foveate.masks import Patch
from foveate_engines.engine import Array
from foveate_export.training.labels import Labelled

_CACHE_BYTES = 2**31
_OBJECT_SHARES = (0.06, 0.55)  # of the crop's side
_ZOOMS = (0.15, 1.6)
_MIN_VISIBLE = 0.25
_MIN_PIXELS = 12
_PAD = 114


class Photos:
    """Decodes photos, keeping as many as fit in a fixed share of memory."""

    def __init__(self, processes: int = 1) -> None:
        self._kept: dict[Path, Array] = {}
        self._room = _CACHE_BYTES // processes

    def __getitem__(self, path: Path) -> Array:
        if path in self._kept:
            return self._kept[path]
        image = read_image(path)
        if image.nbytes <= self._room:
            self._kept[path], self._room = image, self._room - image.nbytes
        return image


@dataclass
class Crop:
    """A training picture, with a bool mask `[S,S]` and a class name for each object."""

    image: Array
    masks: list[Array]
    names: list[str]

    @classmethod
    def blank(cls, side: int) -> "Crop":
        return cls(np.full((side, side, 3), _PAD, np.uint8), [], [])


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def random_view(
    photo: Labelled, size_hw: tuple[int, int], side: int, overhead: bool, rng: np.random.Generator
) -> Array:
    """An affine map `[2,3]` from the photo to a crop, mostly aimed at one of its objects."""
    height, width = size_hw
    fit = side / max(size_hw)
    zoom, aim = _log_uniform(rng, min(fit, 0.5), 2.0), rng.uniform(0.1, 0.9, 2) * (width, height)
    if photo.patches and rng.random() < 0.9:
        x0, y0, x1, y1 = photo.patches[rng.integers(len(photo.patches))].xyxy
        zoom = _log_uniform(rng, *_OBJECT_SHARES) * side / math.sqrt((x1 - x0) * (y1 - y0))
        zoom = min(max(zoom, min(_ZOOMS[0], fit)), _ZOOMS[1])
        aim = np.array([x0 + x1, y0 + y1]) / 2
    turned = overhead and rng.random() < 0.3
    angle = rng.uniform(0, 2 * math.pi) if turned else rng.normal(0, 0.08)
    # Stretching upright undoes some of the foreshortening of a photo taken from the ground.
    stretch = math.sqrt(_log_uniform(rng, 0.8, 2.2 if turned else 1.4))
    cos, sin = math.cos(angle), math.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]) * (
        rng.choice([-zoom, zoom]) / stretch,
        zoom * stretch,
    )
    return np.column_stack([linear, side * rng.uniform(0.2, 0.8, 2) - linear @ aim])


def paste(crop: Crop, image: Array, photo: Labelled, view: Array) -> None:
    """Draw a photo over `crop` through `view`, hiding whatever it covers."""
    side = len(crop.image)
    covered = np.zeros((side, side), np.uint8)
    height, width = image.shape[:2]
    outline = np.array([[0, 0, 1], [width, 0, 1], [width, height, 1], [0, height, 1]]) @ view.T
    cv2.fillConvexPoly(covered, np.rint(outline).astype(np.int32), 1)
    cv2.copyTo(_warped(image, view, side), covered, crop.image)
    zoom = abs(np.linalg.det(view[:, :2]))
    objects = [(mask & (covered == 0), mask.sum()) for mask in crop.masks]
    objects += [(_warped_mask(p, view, side), zoom * p.pixels.sum()) for p in photo.patches]
    kept = [
        (mask, name)
        for (mask, whole), name in zip(objects, crop.names + photo.names, strict=True)
        if mask.sum() >= max(_MIN_PIXELS, min(_MIN_VISIBLE * whole, 0.05 * side * side))
    ]
    crop.masks, crop.names = [mask for mask, _ in kept], [name for _, name in kept]


def _warp(pixels: Array, view: Array, origin: Array, steps: Array, side: int, border: int) -> Array:
    """Warp pixels that lie at `origin` in the photo, `steps` apart. OpenCV counts from centres."""
    linear = view[:, :2] * steps
    shift = view[:, 2] + view[:, :2] @ origin + linear @ (0.5, 0.5) - 0.5
    return cv2.warpAffine(pixels, np.column_stack([linear, shift]), (side, side), borderMode=border)


def _warped(image: Array, view: Array, side: int) -> Array:
    corners = np.array([[0, 0, 1], [side, 0, 1], [side, side, 1], [0, side, 1]])
    reach = corners @ cv2.invertAffineTransform(view).T
    last = np.array(image.shape[1::-1])
    low = np.clip(reach.min(axis=0) - 2, 0, last - 1).astype(int)
    high = np.clip(reach.max(axis=0) + 2, low + 1, last).astype(int)
    part, steps = image[low[1] : high[1], low[0] : high[0]], np.ones(2)
    # Bilinear warping alone would alias when it shrinks by more than half.
    while abs(np.linalg.det(view[:, :2] * steps)) < 0.2 and min(part.shape[:2]) > 2:
        half = np.array(part.shape[1::-1]) // 2
        steps = steps * part.shape[1::-1] / half
        part = cv2.resize(part, half.tolist())
    return _warp(part, view, low, steps, side, cv2.BORDER_REPLICATE)


def _warped_mask(patch: Patch, view: Array, side: int) -> Array:
    pixels = patch.pixels.astype(np.uint8) * 255
    return _warp(pixels, view, np.array(patch[:2]), np.ones(2), side, cv2.BORDER_CONSTANT) > 127


def relit(image: Array, rng: np.random.Generator) -> Array:
    """Other exposure, contrast, colour and sharpness."""
    saturation = rng.uniform(0.4, 1.4)
    colour = saturation * np.eye(3) + (1 - saturation) / 3
    contrast = _log_uniform(rng, 0.7, 1.4)
    gains = contrast * rng.uniform(0.93, 1.07, (3, 1))
    offset = np.full(3, 128 * (1 - contrast) + rng.uniform(-30, 30))
    image = cv2.transform(image, np.column_stack([gains * colour, offset]))
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.0)) if rng.random() < 0.15 else image
