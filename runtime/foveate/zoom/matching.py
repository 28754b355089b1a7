"""Which detections, from overlapping windows, are the same object."""

import numpy as np

from foveate.boxes import areas, intersections, ious, sizes_wh, touching_pairs
from foveate.masks import THRESHOLD
from foveate.zoom.looks import Looks
from foveate_engines.engine import Array

_MIN_IOU = 0.6
_PART_SHARE = 0.8
_MIN_MASK_SHARE = 0.5
_OTHER_CLASS_IOU = 0.7
_SHAPELESS_PIXELS = 12.0  # in the model's input: a smaller mask says nothing of shape
_PROBES = 12


def same_objects(looks: Looks, grids: Array | None) -> tuple[Array, Array, Array]:
    """Pairs of detections that show one object, and how well each pair agrees."""
    found = looks.found
    first, second = touching_pairs(found.boxes)
    # Each is compared only where the other's window could see it, so a fragment matches its whole.
    seen_first = intersections(found.boxes[first], looks.windows[looks.seen_in[second]])
    seen_second = intersections(found.boxes[second], looks.windows[looks.seen_in[first]])
    both_whole = ~looks.cut[first] & ~looks.cut[second]
    agreement = np.where(
        both_whole, ious(found.boxes[first], found.boxes[second]), ious(seen_first, seen_second)
    )
    alike = found.labels[first] == found.labels[second]
    needed = np.where(alike | (grids is not None), _MIN_IOU, _OTHER_CLASS_IOU)
    # A model outlines a fragment badly, so lying inside a whole object of its class is enough.
    shared = areas(intersections(found.boxes[first], found.boxes[second]))
    fragment = np.where(looks.cut[first], first, second)
    part = (
        alike
        & (looks.cut[first] != looks.cut[second])
        & (shared >= _PART_SHARE * areas(found.boxes[fragment]))
    )
    close = (agreement >= needed) | part
    first, second, agreement = first[close], second[close], agreement[close]
    if grids is None or not len(first):
        return first, second, agreement
    shaped = looks.sizes * looks.zooms[looks.seen_in] >= _SHAPELESS_PIXELS
    doubted = np.flatnonzero(shaped[first] & shaped[second])
    same = np.ones(len(first), bool)
    same[doubted] = _mask_shares(looks, grids, first[doubted], second[doubted]) >= _MIN_MASK_SHARE
    return first[same], second[same], agreement[same]


def _mask_shares(looks: Looks, grids: Array, first: Array, second: Array) -> Array:
    """Where two boxes overlap, the share of the smaller mask that lies in the other, by sampling."""
    shared = intersections(looks.found.boxes[first], looks.found.boxes[second])
    steps = (np.arange(_PROBES, dtype=np.float32) + 0.5) / _PROBES
    points = shared[:, :2, None] + sizes_wh(shared)[:, :, None] * steps
    one, other = (_probe(grids, looks.found.extents, index, points) for index in (first, second))
    smaller = np.minimum(one.sum(axis=1), other.sum(axis=1))
    return np.where(smaller > 0, (one & other).sum(axis=1) / np.maximum(smaller, 1), 1.0)


def _probe(grids: Array, extents: Array, index: Array, points: Array) -> Array:
    """Whether each mask covers the lattice of its xs and ys `[P,2,S]`, as bool `[P,S*S]`."""
    cells = np.array(grids.shape[:0:-1])[:, None]
    spans = sizes_wh(extents[index])[:, :, None]
    at = np.clip(
        ((points - extents[index, :2, None]) / spans * cells).astype(np.intp), 0, cells - 1
    )
    rows = (index[:, None] * grids.shape[1] + at[:, 1]) * grids.shape[2]
    covered: Array = grids.reshape(-1)[rows[:, :, None] + at[:, 0, None, :]] > THRESHOLD
    return covered.reshape(len(index), _PROBES**2)


def leaders(looks: Looks, grids: Array | None, priority: Array) -> Array:
    """For each detection, the one that stands for its object.

    In order of priority a detection joins the leader that it agrees with best, or leads. Only
    fragments link through each other, so that a row of parked cars cannot chain into one.
    """
    first, second, agreement = same_objects(looks, grids)
    rank = np.empty(len(priority), np.intp)
    rank[np.lexsort((-priority, looks.cut))] = np.arange(len(priority))
    swap = rank[first] > rank[second]
    better, worse = np.where(swap, second, first), np.where(swap, first, second)
    order = np.lexsort((-agreement, looks.cut[better], rank[worse]))
    leader, cut = list(range(len(priority))), looks.cut.tolist()

    def root(member: int) -> int:
        while leader[member] != member:
            member = leader[member]
        return member

    for head, member in zip(better[order].tolist(), worse[order].tolist(), strict=True):
        if cut[head]:
            keep, drop = sorted((root(head), root(member)), key=rank.__getitem__)
            if cut[drop]:
                leader[drop] = keep
        elif leader[member] == member and leader[head] == head:
            leader[member] = head
    return np.array([root(member) for member in range(len(leader))], np.intp)
