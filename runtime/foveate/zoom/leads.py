"""Leads: places worth a closer look, and the windows that gain most from them."""

from dataclasses import dataclass

import numpy as np

from foveate.boxes import centres, contains, enclosing
from foveate.zoom.looks import Looks, worth
from foveate.zoom.windows import NO_WINDOWS, around, starts, tiles, window_hw
from foveate_engines.engine import Array

# Past the last, a photo has no more detail to give and accuracy falls.
ZOOMS = (0.65, 0.9, 1.3, 1.7, 2.1, 2.6)
_SECOND_OPINION = 3.0
_PLACE_OVERLAP = 0.85  # between the places that are tried for a window
_CONTEXT_PIXELS = 4.0
_UNSEEN_PIXELS = 20.0
_UNSEEN_CELL = 240
_UNSEEN_WEIGHT = 0.08


@dataclass(frozen=True)
class Leads:
    """Parallel arrays, one row a lead.

    Attributes:
        boxes: what a window must hold to show it.
        sizes: the object's side in frame pixels.
        weights: how much it matters.
        seen: the worth of the best look that it has had.
        doubt: how much a look at another zoom would add, even if no closer.
        tried: bool for each of `ZOOMS`, whether it has been shown at about that zoom.
    """

    boxes: Array
    sizes: Array
    weights: Array
    seen: Array
    doubt: Array
    tried: Array

    @classmethod
    def at(cls, boxes: Array, sizes: Array, weights: Array, looks: Looks) -> "Leads":
        """Leads that no detection stands behind, seen as well as the windows so far allow."""
        shows = contains(looks.windows[None], boxes[:, None])
        seen = (shows * worth(sizes[:, None] * looks.zooms)).max(axis=1, initial=0)
        return cls(boxes, sizes, weights, seen, np.zeros(len(boxes)), _tried(shows, looks))

    def __add__(self, other: "Leads") -> "Leads":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Leads(*map(np.concatenate, pairs))


def _tried(shows: Array, looks: Looks) -> Array:
    tried: Array = shows @ (np.abs(np.log(looks.zooms[:, None] / ZOOMS)) < 0.1)
    return tried


def detected(looks: Looks, min_score: float) -> Leads:
    """A lead for each detection, however weak."""
    scores = looks.found.scores
    # An object that k windows show is usually detected k times, and a false one fewer.
    weights = np.sqrt(scores) / np.maximum(looks.shows.sum(axis=1), 1)
    # A window that ran out of slots has dropped objects, so it counts for little.
    trust = np.where(looks.full(min_score), 0.25, 1.0)
    seen = (looks.shows * worth(looks.sizes[:, None] * looks.zooms) * trust).max(axis=1)
    # An object of few pixels never gets clear, however close: only more looks can settle it.
    doubt = _SECOND_OPINION * np.maximum(1 - 2 * scores, 0) * (1 - worth(looks.sizes)) ** 5
    return Leads(looks.found.boxes, looks.sizes, weights, seen, doubt, _tried(looks.shows, looks))


def unseen(looks: Looks) -> Leads:
    """Faint leads spread over the frame, standing for small objects that nothing has shown yet."""
    points = centres(tiles(looks.size_hw, (_UNSEEN_CELL, _UNSEEN_CELL), 0))
    ones = np.ones(len(points))
    return Leads.at(
        np.hstack([points, points]), _UNSEEN_PIXELS * ones, _UNSEEN_WEIGHT * ones, looks
    )


def choose_windows(
    leads: Leads, count: int, looks: Looks, min_gain: float = 0.3, max_zoom: float = ZOOMS[-1]
) -> Array:
    """Greedily, up to `count` windows that each gain most over the looks that leads have had."""
    scales = [_Scale(zoom, leads.boxes, looks) for zoom in ZOOMS if zoom <= max_zoom]
    worths = worth(np.array(ZOOMS)[:, None] * leads.sizes)
    seen, doubt, fresh = leads.seen.copy(), leads.doubt.copy(), ~leads.tried.T
    chosen = [NO_WINDOWS]
    for _ in range(count):
        gains = np.maximum(worths - seen, 0) + fresh * doubt * np.minimum(worths, seen)
        gains = (leads.weights * gains).astype(np.float32)
        offers = [scale.best_place(row) for scale, row in zip(scales, gains, strict=False)]
        level = max(range(len(scales)), key=lambda level: offers[level][0])
        gain, held = offers[level]
        if gain < min_gain:
            break
        seen[held] = np.maximum(seen, worths[level])[held]
        doubt[held] /= 2
        fresh[level, held] = False
        middle = centres(enclosing(leads.boxes[held]))
        chosen.append(around(middle[None], scales[level].window_wh, looks.size_hw))
    return np.concatenate(chosen)


class _Scale:
    """Every place for a window at one zoom, and the boxes that each would hold.

    A window holds a box if its columns do and its rows do, so the sums over all places are one
    product of two thin matrices.
    """

    def __init__(self, zoom: float, boxes: Array, looks: Looks) -> None:
        self.window_wh = np.minimum(window_hw(looks.model_hw, zoom), looks.size_hw)[::-1]
        self._columns, self._rows = (
            self._spans(boxes[:, axis::2], looks.size_hw[1 - axis], side, _CONTEXT_PIXELS / zoom)
            for axis, side in enumerate(self.window_wh.tolist())
        )

    @staticmethod
    def _spans(ends: Array, length: int, side: int, context: float) -> Array:
        first = starts(length, side, _PLACE_OVERLAP)[:, None]
        low, high = np.maximum(ends[:, 0] - context, 0), np.minimum(ends[:, 1] + context, length)
        return np.asarray((first <= low) & (high <= first + side), np.float32)

    def best_place(self, gains: Array) -> tuple[float, Array]:
        """The largest sum of `gains` that any place holds, and which leads gain there."""
        totals = (self._rows * gains) @ self._columns.T
        row, column = divmod(int(totals.argmax()), totals.shape[1])
        return float(totals[row, column]), self._rows[row] * self._columns[column] * gains > 0
