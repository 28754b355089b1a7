"""Counting each vehicle once, where the bottom centre of its box crosses a line."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foveate.traffic.site import Line
from foveate.traffic.speed import speed_kmh
from foveate.traffic.tracker import Tracks
from foveate_engines.engine import Array

_DEAD_BAND = 0.15  # of the box's height
_CLEAR = 2.0  # box heights
_SETTLE_S = 1.0  # speed and class are read this long either side of a crossing
_BOTTOM_CENTRE = np.array([[0.5, 0], [0, 0], [0.5, 0], [0, 1]])
# What is kept for each track and line: its side, its last place there, and the run on the other side.
_SIDE, _X, _Y, _TIME, _RUN, _RUN_X, _RUN_Y, _RUN_TIME, _COUNTED = range(9)


@dataclass
class Crossing:
    track: int
    line: Line
    forward: bool
    time: float
    label: int
    speed_kmh: float | None = None


class LineCounter:
    """A vehicle has crossed once it is seen twice running beyond the dead band on the other side."""

    def __init__(
        self, lines: Sequence[Line], size_wh: tuple[int, int], homography: Array | None = None
    ) -> None:
        self._lines, self._size_wh, self._homography = lines, size_wh, homography
        self._starts = np.array([line.start for line in lines], float)
        self._spans = np.array([line.end for line in lines]) - self._starts
        self._normals = (
            self._spans[:, ::-1] * (1, -1) / np.linalg.norm(self._spans, axis=1)[:, None]
        ).T
        self._offsets = (self._starts * self._normals.T).sum(axis=1)
        self._ids, self._state = np.empty(0, np.int64), np.empty((0, len(lines), 9))
        self._history: deque[tuple[float, Tracks]] = deque()
        self._settling: list[Crossing] = []

    def update(self, time: float, tracks: Tracks) -> list[Crossing]:
        """The crossings that are now complete."""
        self._follow(tracks.ids)
        self._history.append((time, tracks))
        while self._history[0][0] < time - 3 * _SETTLE_S:
            self._history.popleft()
        state, points = self._state, tracks.boxes @ _BOTTOM_CENTRE
        distances = points @ self._normals - self._offsets
        band = _DEAD_BAND * (tracks.boxes[:, 3:] - tracks.boxes[:, 1:2])
        sides = np.sign(distances) * ((np.abs(distances) > band) & tracks.seen[:, None])
        crossed = sides * state[..., _SIDE] < 0
        rows, columns = ((sides != 0) & ~crossed).nonzero()
        stayed = np.zeros((len(rows), _RUN + 1))
        stayed[:, _SIDE], stayed[:, _X:_TIME], stayed[:, _TIME] = (
            sides[rows, columns],
            points[rows],
            time,
        )
        state[rows, columns, : _RUN + 1] = stayed
        # Far from a line, a track that turns back is a new journey, or has passed to another vehicle.
        state[..., _COUNTED] *= np.abs(distances) < _CLEAR / _DEAD_BAND * band
        for row, column in zip(*crossed.nonzero(), strict=True):
            self._beyond(time, tracks, row, column, points[row])
        return self.settled(time - _SETTLE_S)

    def settled(self, before: float = np.inf) -> list[Crossing]:
        """Finish the crossings made before a time; by default all, for the end of a video."""
        ready = [crossing for crossing in self._settling if crossing.time <= before]
        if ready:
            self._settling = [crossing for crossing in self._settling if crossing.time > before]
        return [self._finished(crossing) for crossing in ready]

    def _follow(self, ids: Array) -> None:
        """Keep the state's rows in step with the tracker's. New ids come last."""
        if len(ids) == len(self._ids) and (not len(ids) or ids[-1] == self._ids[-1]):
            return
        rows = np.searchsorted(self._ids, ids)
        blank = np.zeros((1, *self._state.shape[1:]))
        self._ids, self._state = ids, np.concatenate([self._state, blank])[rows]

    def _beyond(self, time: float, tracks: Tracks, row: int, column: int, point: Array) -> None:
        state = self._state[row, column]
        state[_RUN] += 1
        if state[_RUN] == 1:
            state[_RUN_X:_COUNTED] = *point, time
        elif tracks.confirmed[row]:
            before, after = state[_X:_RUN], state[_RUN_X:_COUNTED]
            near, far = (
                place[:2] @ self._normals[:, column] - self._offsets[column]
                for place in (before, after)
            )
            at, span = before + (after - before) * near / (near - far), self._spans[column]
            # Half open, so that a vehicle on the joint of two lanes' lines is in just one.
            if 0 <= (at[:2] - self._starts[column]) @ span < span @ span and not state[_COUNTED]:
                state[_COUNTED] = 1
                track, label = int(tracks.ids[row]), int(tracks.labels[row])
                self._settling.append(
                    Crossing(track, self._lines[column], bool(far > 0), float(at[2]), label)
                )
            state[: _RUN + 1] = -state[_SIDE], *point, time, 0

    def _finished(self, crossing: Crossing) -> Crossing:
        times, boxes = [], []
        for time, tracks in self._history if self._homography is not None else [self._history[-1]]:
            row = tracks.ids.searchsorted(crossing.track)
            if row < len(tracks.ids) and tracks.ids[row] == crossing.track:
                crossing.label = int(tracks.labels[row])
                if tracks.seen[row] and abs(time - crossing.time) <= _SETTLE_S:
                    times.append(time)
                    boxes.append(tracks.boxes[row])
        if self._homography is not None and boxes:
            seen = np.array(boxes)
            # A box that the frame cuts has the wrong bottom centre.
            whole = (seen[:, 0] > 1) & (seen[:, 2:] < np.array(self._size_wh) - 1).all(axis=1)
            crossing.speed_kmh = speed_kmh(
                self._homography, np.array(times)[whole], seen[whole] @ _BOTTOM_CENTRE
            )
        return crossing
