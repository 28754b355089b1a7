"""The Planner protocol, and the two simple planners."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from foveate.instances import Instances
from foveate.zoom.looks import Looks
from foveate.zoom.merge import merge
from foveate.zoom.windows import NO_WINDOWS, tiles, whole, window_hw
from foveate_engines.engine import Array
from foveate_engines.errors import FoveateError

MAX_WINDOWS = 4096


class Planner(Protocol):
    """Decides where the model looks, and what its looks add up to."""

    def plan(self, looks: Looks, min_score: float) -> Array:
        """The next batch of windows, or none when the frame is done."""
        ...

    def merge(self, looks: Looks, min_score: float) -> Instances: ...


def check_budget(windows: int | None) -> None:
    if windows is not None and not 0 <= windows <= MAX_WINDOWS:
        raise FoveateError(f"windows: expected 0 to {MAX_WINDOWS}, got {windows}")


class Off:
    """The plain pass: the whole frame, once."""

    def plan(self, looks: Looks, min_score: float) -> Array:
        return NO_WINDOWS if looks.rounds else whole(looks.size_hw)

    def merge(self, looks: Looks, min_score: float) -> Instances:
        return looks.found[looks.found.scores >= min_score]


@dataclass(frozen=True)
class Grid:
    """The whole frame, and tiles at `zoom`. To fit a budget of `windows`, the tiles grow."""

    windows: int | None = None
    zoom: float = 1.0
    overlap: float = 0.2

    def __post_init__(self) -> None:
        check_budget(self.windows)
        if self.zoom <= 0 or not 0 <= self.overlap < 1:
            raise FoveateError("Grid: expected a zoom above 0 and an overlap from 0 to under 1")

    def plan(self, looks: Looks, min_score: float) -> Array:
        if looks.rounds:
            return NO_WINDOWS
        budget = MAX_WINDOWS if self.windows is None else self.windows
        zoom = self.zoom
        while len(grid := tiles(looks.size_hw, window_hw(looks.model_hw, zoom), self.overlap)) > 1:
            if len(grid) <= budget:
                return np.concatenate([whole(looks.size_hw), grid])
            zoom *= 0.95
        return whole(looks.size_hw)

    def merge(self, looks: Looks, min_score: float) -> Instances:
        return merge(looks, min_score)
