"""COCO's run-length masks, to and from patches, without a frame-sized array."""

from typing import Any

import msgspec
import numpy as np
from pycocotools import mask as coco_masks

from foveate.masks import Patch
from foveate_engines.engine import Array


class Rle(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


def encode(patch: Patch, size_hw: tuple[int, int]) -> dict[str, Any]:
    """A hard patch as compressed RLE."""
    height, width = size_hw
    rows, columns = patch.pixels.shape
    padded = np.zeros((columns, rows + 2), bool)
    padded[:, 1:-1] = patch.pixels.T
    column, row = np.nonzero(padded[:, 1:] != padded[:, :-1])
    edges = (column + patch.left) * height + row + patch.top
    if rows == height:
        # A run that ends one column and starts the next is one run.
        edges, uses = np.unique(edges, return_counts=True)
        edges = edges[uses == 1]
    counts = np.diff(edges[edges < height * width], prepend=0, append=height * width)
    return _packed(counts, size_hw)


def as_rle(segmentation: Rle | list[list[float]], size_hw: tuple[int, int]) -> dict[str, Any]:
    """Polygons or either kind of RLE as compressed RLE. Raises ValueError on a bad one."""
    if isinstance(segmentation, Rle):
        if segmentation.size != size_hw:
            raise ValueError(f"its mask is {segmentation.size}, and its image is {size_hw}")
        runs = _runs(segmentation.counts)
        if runs.sum() != size_hw[0] * size_hw[1] or runs.min() < 0:
            raise ValueError("its run lengths do not add up to its image")
        return _packed(runs, size_hw)
    polygons = [polygon for polygon in segmentation if len(polygon) >= 6]
    if not polygons:
        return _packed(np.array([size_hw[0] * size_hw[1]]), size_hw)
    if max(abs(value) for polygon in polygons for value in polygon) > 10 * max(size_hw):
        raise ValueError("its polygon lies far outside its image")
    return _as_text(coco_masks.merge(coco_masks.frPyObjects(polygons, *size_hw)))


def decode(mask: dict[str, Any]) -> Patch:
    """Compressed RLE as a hard patch."""
    height = mask["size"][0]
    edges = np.cumsum(_runs(mask["counts"]))
    starts, ends = edges[0:-1:2], edges[1::2]
    starts, ends = starts[ends > starts], ends[ends > starts]
    if not len(starts):
        return Patch(0, 0, np.zeros((0, 0), bool))
    left, right = int(starts[0] // height), int((ends[-1] - 1) // height + 1)
    bounds = np.column_stack([starts, ends]).ravel()
    lengths = np.diff(bounds, prepend=left * height, append=right * height)
    strip = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(-1, height).T
    patch = Patch(left, 0, np.ascontiguousarray(strip)).trimmed()
    return patch._replace(pixels=patch.pixels.copy())


def _runs(counts: str | list[int]) -> Array:
    """Run lengths. pycocotools unpacks them only into a whole frame, and unchecked."""
    if not isinstance(counts, str):
        return np.array(counts or [0], np.int64)
    # Five bits a character, low bits first; 32 says that more follow, and 16 in the last is a sign.
    codes = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - 48
    if not len(codes) or codes[-1] & 32 or codes.min() < 0:
        raise ValueError("its run lengths are damaged")
    last = np.flatnonzero(codes & 32 == 0)
    first = np.append(0, last[:-1] + 1)
    shifts = 5 * (np.arange(len(codes)) - np.repeat(first, last - first + 1))
    runs: Array = np.add.reduceat((codes & 31) << shifts, first)
    runs -= (codes[last] & 16) << (shifts[last] + 1)
    # From the fourth on, each is stored as a difference from the run before last.
    runs[1::2], runs[2::2] = np.cumsum(runs[1::2]), np.cumsum(runs[2::2])
    return runs


def _packed(runs: Array, size_hw: tuple[int, int]) -> dict[str, Any]:
    return _as_text(coco_masks.frPyObjects({"size": list(size_hw), "counts": runs}, *size_hw))


def _as_text(mask: Any) -> dict[str, Any]:
    return {"size": mask["size"], "counts": mask["counts"].decode()}
