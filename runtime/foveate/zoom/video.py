"""Zoom for a fixed camera: windows planned from the past, so that a frame takes one batch."""

from collections import deque
from dataclasses import replace

import numpy as np

from foveate.boxes import areas, centres
from foveate.instances import Instances
from foveate.zoom.adaptive import sweep_tiles
from foveate.zoom.leads import Leads, choose_windows
from foveate.zoom.looks import Looks
from foveate.zoom.merge import merge
from foveate.zoom.planner import check_budget
from foveate.zoom.windows import NO_WINDOWS, whole
from foveate_engines.engine import Array

_REMEMBER_EVERY_S = 1.0
_REMEMBERED_FRAMES = 120
_MAX_REMEMBERED = 600
_SWEEP_EVERY = 20
_MAX_ZOOM = 2.1  # with so few windows, each has to cover more
_FAMILIAR_SCORE = 0.5
_NEAR_SIZES = (0.3, 4.0)
_SIZE_RATIO = 1.5
_MIN_GAIN = 0.1  # lower than for stills: the budget is already paid for by the frame rate
_NOTHING: tuple[Array, ...] = np.empty((0, 4)), np.empty(0)


class VideoZoom:
    """A planner for one camera. Call `advance` before each frame; `windows` may change at any time."""

    def __init__(self, windows: int = 2) -> None:
        check_budget(windows)
        self.windows = windows
        self._memory: deque[tuple[Array, Array]] = deque(maxlen=_REMEMBERED_FRAMES)
        self._past = _NOTHING
        self._tracks, self._size_hw = np.empty((0, 4)), (0, 0)
        self._time, self._remember_at, self._frames, self._swept = 0.0, -np.inf, 0, 0

    def advance(self, time: float, tracks: Array | None = None) -> None:
        """Give the frame's time in seconds, and the boxes where tracked objects should be."""
        self._time, self._frames = time, self._frames + 1
        self._tracks = np.empty((0, 4)) if tracks is None else tracks

    def plan(self, looks: Looks, min_score: float) -> Array:
        if looks.rounds:
            return NO_WINDOWS
        if looks.size_hw != self._size_hw:
            self._size_hw = looks.size_hw
            self._memory.clear()
            self._past = _NOTHING
        first, sweep = whole(looks.size_hw), sweep_tiles(looks)
        looks = looks.plus(first, [looks.found], [0.0])
        sweeping = self._frames % _SWEEP_EVERY == 0 and len(sweep) > 0
        close = choose_windows(
            self._leads(looks), max(self.windows - sweeping, 0), looks, _MIN_GAIN, _MAX_ZOOM
        )
        # What the close looks leave of the budget goes to the next tiles of the sweep.
        tiles = (self._swept + np.arange(min(self.windows - len(close), len(sweep)))) % max(
            len(sweep), 1
        )
        self._swept += len(tiles)
        return np.concatenate([first, close, sweep[tiles]])

    def merge(self, looks: Looks, min_score: float) -> Instances:
        """A still earns trust in a weak detection from many looks; a fixed camera, from its past."""
        found = merge(looks, 0)
        lift = self._familiarity(found.boxes) * np.maximum(_FAMILIAR_SCORE - found.scores, 0) / 2
        if self._time >= self._remember_at:
            # The model's own scores are remembered, so that a lift cannot feed itself.
            self._memory.append((found.boxes, found.scores))
            while sum(len(scores) for _, scores in self._memory) > _MAX_REMEMBERED + len(found):
                self._memory.popleft()
            self._past = tuple(map(np.concatenate, zip(*self._memory, strict=True)))
            self._remember_at = self._time + _REMEMBER_EVERY_S
        found = replace(found, scores=found.scores + lift)
        return found[found.scores >= min_score]

    def _familiarity(self, boxes: Array) -> Array:
        """From 0 to 1: whether things of each box's size have been found near it.

        Those in the very same place do not count, or a fixed false find would vouch for itself.
        """
        past, scores = self._past
        sizes, offsets = np.sqrt(areas(boxes))[:, None], centres(boxes)[:, None] - centres(past)
        distances, ratios = (
            np.hypot(offsets[..., 0], offsets[..., 1]) / sizes,
            np.sqrt(areas(past)) / sizes,
        )
        near = (distances > _NEAR_SIZES[0]) & (distances < _NEAR_SIZES[1])
        alike = (ratios < _SIZE_RATIO) & (ratios > 1 / _SIZE_RATIO)
        familiarity: Array = 1 - np.exp(-((near & alike) @ scores))
        return familiarity

    def _leads(self, looks: Looks) -> Leads:
        """Where objects are now, and where they have been."""
        past, scores = self._past
        boxes = np.concatenate([self._tracks, past])
        weights = np.append(
            np.full(len(self._tracks), 0.7), np.sqrt(scores) / max(len(self._memory), 1)
        )
        return Leads.at(boxes, np.sqrt(areas(boxes)), weights, looks)
