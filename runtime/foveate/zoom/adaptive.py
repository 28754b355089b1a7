"""The default planner: sweep what the first pass cannot see, then look where it gains most."""

import math
from dataclasses import dataclass

import numpy as np

from foveate.instances import Instances
from foveate.zoom.leads import choose_windows, detected, unseen
from foveate.zoom.looks import Looks
from foveate.zoom.merge import merge
from foveate.zoom.planner import check_budget
from foveate.zoom.windows import NO_WINDOWS, tiles, whole, window_hw, zooms
from foveate_engines.engine import Array

_SWEEP_ZOOMS = (0.9, 0.87, 0.84)  # a slightly larger tile can save a whole row of them
_SWEEP_BELOW = 0.72
_SWEEP_OVERLAP = 0.08
_MIN_BUDGET = 10
_ROUNDS = 3


@dataclass(frozen=True)
class Adaptive:
    """Spends at most `windows` looks after the first.

    The default is 10, or on a large frame a third more than it takes to sweep it.
    """

    windows: int | None = None

    def __post_init__(self) -> None:
        check_budget(self.windows)

    def plan(self, looks: Looks, min_score: float) -> Array:
        sweep = sweep_tiles(looks)
        budget = max(_MIN_BUDGET, len(sweep) * 4 // 3) if self.windows is None else self.windows
        # A small budget gains more by following the first pass than by sweeping.
        can_sweep = budget > len(sweep) + 2 or budget >= len(sweep) > 4
        if looks.rounds == 0:
            return np.concatenate([whole(looks.size_hw), sweep if can_sweep else NO_WINDOWS])
        left = budget + 1 - len(looks.windows)
        if left == 0 or looks.rounds >= _ROUNDS:
            return NO_WINDOWS
        leads = detected(looks, min_score)
        if not can_sweep:
            leads += unseen(looks)
        # Half now and half once those have shown more; a CPU runs windows two at a time.
        count = left if looks.rounds == _ROUNDS - 1 else min(2 * math.ceil(left / 4), left)
        return choose_windows(leads, count, looks)

    def merge(self, looks: Looks, min_score: float) -> Instances:
        return merge(looks, min_score)


def sweep_tiles(looks: Looks) -> Array:
    """Tiles near full resolution, for a frame that the first pass shrinks."""
    if zooms(whole(looks.size_hw), looks.model_hw)[0] > _SWEEP_BELOW:
        return NO_WINDOWS
    sizes = (window_hw(looks.model_hw, zoom) for zoom in _SWEEP_ZOOMS)
    return min((tiles(looks.size_hw, size, _SWEEP_OVERLAP) for size in sizes), key=len)
