"""Everything that the model has seen of one frame so far."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from foveate.boxes import areas, contains
from foveate.instances import Instances
from foveate.zoom.windows import NO_WINDOWS, zooms
from foveate_engines.engine import Array

# Detections this weak are rarely right, but they show where to look.
HINT_SCORE = 0.05
_EDGE_PIXELS = 3.0  # in the model's input: a box this near a window's edge was cut by it
_WELL_SEEN_PIXELS = 32.0


def worth(model_pixels: Array) -> Array:
    """How well a model sees an object of that size in its input, from 0 to 1."""
    squared = np.square(model_pixels)
    value: Array = squared / (squared + _WELL_SEEN_PIXELS**2)
    return value


@dataclass(frozen=True, eq=False)
class Looks:
    """Windows `[V,4]` and their detections, in frame pixels and not yet merged.

    Attributes:
        seen_in: `[N]`, the window of each detection.
        weakest: `[V]`, the lowest score in a window's slots; 0 if one was left empty.
        rounds: how many batches the windows took.
    """

    found: Instances
    model_hw: tuple[int, int]
    windows: Array = field(default_factory=lambda: NO_WINDOWS)
    seen_in: Array = field(default_factory=lambda: np.empty(0, np.int64))
    weakest: Array = field(default_factory=lambda: np.empty(0))
    rounds: int = 0

    def plus(self, windows: Array, found: list[Instances], weakest: list[float]) -> "Looks":
        """These looks and one more round."""
        places = len(self.windows) + np.arange(len(windows))
        return replace(
            self,
            found=Instances.joined([self.found, *found]),
            windows=np.concatenate([self.windows, windows]),
            seen_in=np.concatenate([self.seen_in, places.repeat([len(part) for part in found])]),
            weakest=np.concatenate([self.weakest, weakest]),
            rounds=self.rounds + 1,
        )

    @property
    def size_hw(self) -> tuple[int, int]:
        return self.found.size_hw

    @cached_property
    def zooms(self) -> Array:
        return zooms(self.windows, self.model_hw)

    @cached_property
    def sizes(self) -> Array:
        """The side of the square with each box's area."""
        side: Array = np.sqrt(areas(self.found.boxes))
        return side

    @cached_property
    def interiors(self) -> Array:
        """Each window less the rim in which it cuts objects. The frame's own edge cuts nothing."""
        height, width = self.size_hw
        inward = np.array([1, 1, -1, -1])
        on_frame = self.windows == (0, 0, width, height)
        rim = np.where(on_frame, -1, _EDGE_PIXELS / self.zooms[:, None])
        return np.asarray(self.windows + inward * rim, np.float32)

    @cached_property
    def shows(self) -> Array:
        """`[N,V]`: whether a window shows the whole of a detection's box."""
        return contains(self.interiors[None], self.found.boxes[:, None])

    @cached_property
    def cut(self) -> Array:
        """`[N]`: whether a detection ends at an edge of its window, and so may be a fragment."""
        return ~contains(self.interiors[self.seen_in], self.found.boxes)

    def full(self, min_score: float) -> Array:
        """`[V]`: whether a window may have dropped objects above `min_score`, for want of slots."""
        return self.weakest >= min_score

    def crowded(self, min_score: float) -> bool:
        """Whether some part of the frame was seen only by windows that ran out of slots."""
        full = self.full(min_score)
        if not full.any():
            return False
        shown_with_room = (self.shows & ~full).any(axis=1)
        return bool((full[self.seen_in] & ~self.cut & ~shown_with_room).any())
