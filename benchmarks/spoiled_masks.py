"""True masks made loose or slightly wrong, to fit and to score refinement on."""

import math
from pathlib import Path

import cv2
import numpy as np

from foveate import read_image
from foveate.io.coco import instances_in, read_coco
from foveate.masks import Patch
from foveate.refine.auto import depths


def true_masks(folder: Path, least: int = 20, most: int = 220):
    """(file name, photo, hard patch) for masks whose crops would be of the paper's sizes."""
    dataset = read_coco(folder / "truth.json")
    grouped = dataset.by_image()
    for photo in dataset.images:
        image = read_image(folder / "images" / photo.file_name)
        truth = instances_in(dataset, photo, [a for a in grouped[photo.id] if not a.iscrowd])
        for patch in (truth.patch(n).hard() for n in range(len(truth))):
            if min(patch.pixels.shape) >= least and max(patch.pixels.shape) <= most:
                yield photo.file_name, image, patch


def spoiled(truth: Patch, size_hw, rng, growth=1.0, wobble=0.0, shift=0.0, how="disc") -> Patch:
    """`truth` at `growth` times its area; `wobble` and `shift` are shares of its size."""
    side = math.sqrt(truth.pixels.sum())
    x0, y0, x1, y1 = truth.xyxy
    room = round(0.6 * max(truth.pixels.shape)) + 2
    box = (
        max(x0 - room, 0),
        max(y0 - room, 0),
        min(x1 + room, size_hw[1]),
        min(y1 + room, size_hw[0]),
    )
    mask = truth.within(box)
    zoom = math.sqrt(growth) if how == "scale" else 1
    centre = np.argwhere(mask).mean(0)[::-1]
    move = np.column_stack([np.eye(2) * zoom, centre * (1 - zoom) + rng.normal(0, shift * side, 2)])
    moved = cv2.warpAffine(mask.astype(np.float32), move, mask.shape[::-1]) > 0.5
    depth = depths(moved)
    if how == "square":
        depth = np.where(moved, depth, -cv2.distanceTransform(np.uint8(~moved), cv2.DIST_C, 3))
    if how == "smooth":
        depth = cv2.GaussianBlur(depth, (0, 0), 0.08 * side)
    depth = depth + cv2.resize(
        rng.normal(0, wobble * side, (6, 6)), mask.shape[::-1], interpolation=cv2.INTER_CUBIC
    )
    level = np.quantile(depth, max(1 - growth * side**2 / depth.size, 0))
    return Patch(*box[:2], depth >= level).trimmed()


def loose(truth, size_hw, rng) -> Patch:
    """DER near 57, as the paper's masks were."""
    return spoiled(truth, size_hw, rng, growth=2.3)


def good(truth, size_hw, rng) -> Patch:
    """DER near 15."""
    return spoiled(truth, size_hw, rng, growth=rng.uniform(0.88, 1.18), wobble=0.04, shift=0.03)
