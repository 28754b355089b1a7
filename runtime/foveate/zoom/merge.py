"""One instance for each object, from all the windows that showed it."""

from dataclasses import replace

import numpy as np

from foveate.boxes import enclosing
from foveate.instances import Instances
from foveate.masks import Patch, ragged
from foveate.zoom.looks import Looks, worth
from foveate.zoom.matching import leaders
from foveate_engines.engine import Array

_FRAGMENT_SAY = 0.1
_MAX_DOUBT = 0.5
_SUPPORTED_SCORE = 0.8  # agreement between weak looks never outranks one that is sure


def merge(looks: Looks, min_score: float) -> Instances:
    """Group detections by object, and let each group vote on its box, mask, class and score."""
    found = looks.found
    if not len(found):
        return found
    grids = None if found.masks is None else np.stack(found.masks.tolist())
    quality = worth(looks.sizes * looks.zooms[looks.seen_in])
    # Zoom has nothing to add to an object that is large in the first pass, and takes its context.
    weights = found.scores**3 * quality**2 * (1 + 30 * (looks.seen_in == 0) * quality**16)
    heads, group = np.unique(leaders(looks, grids, weights), return_inverse=True)
    scores = _scores(looks, heads, group, min_score)
    # A fragment has no say in the shape of an object that some window showed whole.
    weights = np.where(looks.cut & ~looks.cut[heads][group], 0, np.maximum(weights, 1e-12))
    merged = [
        _voted(looks, grids, members, weights[members], float(scores[place]))
        for place, members in enumerate(_members(group))
        if scores[place] >= min_score
    ]
    if not merged:
        return found[:0]
    boxes, kept_scores, labels, masks, extents = zip(*merged, strict=True)
    return replace(
        found,
        boxes=np.array(boxes),
        scores=np.array(kept_scores),
        labels=np.array(labels),
        masks=None if grids is None else ragged(masks),
        extents=np.array(extents),
    )


def _members(group: Array) -> list[Array]:
    return np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])


def _scores(looks: Looks, heads: Array, group: Array, min_score: float) -> Array:
    """Each object's best score, lowered if good looks at it disagree and raised if others agree.

    A tiny object is missed by chance, so agreement counts most. One that was plain to see from
    the start is not, so for that one disagreement does, and a large one keeps its first score.
    """
    votes = np.zeros((len(heads), len(looks.windows)), np.float32)
    np.maximum.at(votes, (group, looks.seen_in), looks.found.scores)
    quality = worth(looks.sizes[heads, None] * looks.zooms)
    say = np.where(
        looks.shows[heads], (votes > 0) | ~looks.full(min_score), _FRAGMENT_SAY * (votes > 0)
    )
    say = np.maximum(say * quality**2, 1e-12 * (votes > 0))
    mean = (say * votes).sum(axis=1) / say.sum(axis=1)
    ranked = np.sort(votes, axis=1)
    best, support = ranked[:, -1], 1 - np.prod(1 - ranked[:, :-1], axis=1)
    doubt = _MAX_DOUBT * quality[:, 0] ** 2
    doubted = best + doubt * (mean - best)
    supported = doubted + support * np.maximum(_SUPPORTED_SCORE - doubted, 0)
    scores: Array = supported + quality[:, 0] ** 8 * (votes[:, 0] - supported)
    return scores


def _voted(
    looks: Looks, grids: Array | None, members: Array, weights: Array, score: float
) -> tuple[Array, float, int, Array | None, Array]:
    found = looks.found
    label = int(np.bincount(found.labels[members], weights).argmax())
    if len(members) > 1 and looks.cut[members].all():
        box, patch = enclosing(found.boxes[members]), _stitched(found, members)
        return box, score, label, patch.pixels, np.array(patch.xyxy)
    shares = (weights / weights.sum()).astype(np.float32)
    mask = None if grids is None else np.tensordot(shares, grids[members], 1)
    return shares @ found.boxes[members], score, label, mask, shares @ found.extents[members]


def _stitched(found: Instances, members: Array) -> Patch:
    """The union of fragments of an object that no window showed whole."""
    patches = [found.patch(member) for member in members.tolist()]
    left, top, right, bottom = enclosing(np.array([patch.xyxy for patch in patches])).tolist()
    pixels = np.zeros((bottom - top, right - left), np.float32)
    for patch in patches:
        region = pixels[patch.region(left, top)]
        np.maximum(region, patch.pixels, out=region)
    return Patch(left, top, pixels)
