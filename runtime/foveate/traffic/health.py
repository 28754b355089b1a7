"""Whether the picture can be counted on: not dark, frozen or knocked out of place."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from foveate_engines.engine import Array

_SIZE_WH = (160, 120)
_MAX_GAP_S = 2.0
_DARK_LEVEL = 20
_FROZEN_S = 10.0  # an encoder repeats a still scene exactly until its next key frame
_BACKGROUND_S = 3.0
_CHECK_S = 2.0
_MOVED_PIXELS = 3.0
_LOST_RESPONSE = 0.06


class Seconds(NamedTuple):
    """Time to add to a bin. Frozen time is not observed; dark and moved time is, with a flag."""

    observed: float = 0.0
    dark: float = 0.0
    frozen: float = 0.0
    moved: float = 0.0
    clock_steps: float = 0.0


class PictureHealth:
    def __init__(self) -> None:
        self._last: Array | None = None
        self._background: Array | None = None
        self._reference: Array | None = None
        self._time = self._still_s = self._unchecked_s = 0.0
        self._window = cv2.createHanningWindow(_SIZE_WH, cv2.CV_32F)
        self.moved = False

    def update(self, time: float, image: Array) -> Seconds:
        """Account for the time since the last frame. A longer gap counts as unobserved."""
        grey = cv2.cvtColor(cv2.resize(image, _SIZE_WH), cv2.COLOR_RGB2GRAY)
        last, step, self._last, self._time = self._last, time - self._time, grey, time
        if last is None or step > _MAX_GAP_S:
            return Seconds()
        before, dark = self._still_s, cv2.mean(grey)[0] < _DARK_LEVEL
        self._still_s = before + step if cv2.norm(grey, last, cv2.NORM_INF) <= 1 else 0
        if self._still_s > _FROZEN_S:
            # The seconds that it took to be sure were booked as observed, and are taken back.
            booked = before if before <= _FROZEN_S else 0
            return Seconds(observed=-booked, dark=step * dark, frozen=step + booked)
        if not dark:
            self._check_place(grey, step)
        return Seconds(step, step * dark, 0, step * self.moved)

    def _check_place(self, grey: Array, step: float) -> None:
        """Compare the edges of the scene, with traffic averaged out, with how they began."""
        if self._background is None:
            self._background = grey.astype(np.float32)
        cv2.accumulateWeighted(grey, self._background, step / _BACKGROUND_S)
        self._unchecked_s += step
        if self._unchecked_s < _CHECK_S:
            return
        self._unchecked_s = 0
        edges = cv2.magnitude(
            *(cv2.Sobel(self._background, -1, *order) for order in [(1, 0), (0, 1)])
        )
        if self._reference is None:
            self._reference = edges
        shift, response = cv2.phaseCorrelate(self._reference.copy(), edges.copy(), self._window)
        self.moved = bool(math.hypot(*shift) > _MOVED_PIXELS or response < _LOST_RESPONSE)
        if math.hypot(*shift) < 0.5 and not self.moved:
            cv2.accumulateWeighted(
                edges, self._reference, 0.02
            )  # follows the light through the day
