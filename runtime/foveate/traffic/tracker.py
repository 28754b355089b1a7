"""A tracker after ByteTrack: sure detections are matched first, then weak ones. It runs on seconds."""

from typing import NamedTuple

import numpy as np

from foveate_engines.engine import Array

# Distances are in box sizes, so one set of figures holds near and far.
_MEASUREMENT = 0.08**2
_ACCELERATION = 3.0**2
_FIRST_SPEED = 9.0**2
_GATE = 13.0
_SIZE_SPREAD = 0.25
_CONFIRMING_HITS = 3
_PATIENCE_S, _NEW_PATIENCE_S, _WAITING_PATIENCE_S = 1.5, 0.45, 10.0
_WAITING_REACH, _WAITING_AFTER_S = 0.2, 1.0
_MAX_VARIANCE = 1.0
# xyxy to centre and size, and back.
_TO_STATE = np.array([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
_TO_BOX = np.linalg.inv(_TO_STATE)
# Columns of the table of tracks. All four coordinates share one 2x2 covariance.
_PLACE, _PACE = slice(0, 4), slice(4, 8)
_P00, _P01, _P11, _SEEN_AT, _HITS, _ID, _REST_X, _REST_Y, _MOVED_AT, _VOTES = range(8, 18)


class Tracks(NamedTuple):
    """Every live track, in order of id. A box is the detection's where `seen`, else a prediction."""

    ids: Array
    boxes: Array
    seen: Array
    confirmed: Array
    labels: Array


class Tracker:
    """Detections at `min_score` or above start tracks; weaker ones only keep them going."""

    def __init__(self, classes: int, min_score: float = 0.3) -> None:
        self._table = np.empty((0, _VOTES + classes))
        self._min_score, self._time, self._next_id = min_score, 0.0, 1

    def expected(self, time: float) -> Array:
        """Where the tracks' boxes should be at `time`."""
        boxes: Array = (
            self._table[:, _PLACE] + self._table[:, _PACE] * (time - self._time)
        ) @ _TO_BOX
        return boxes

    def update(self, time: float, boxes: Array, scores: Array, labels: Array) -> Tracks:
        self._predict(time)
        states, sure = boxes @ _TO_STATE, scores >= self._min_score
        np.maximum(states[:, 2:], 1, out=states[:, 2:])
        rows, columns = self._match(states, sure)
        self._correct(rows, states[columns])
        sure[columns] = False
        if len(new := sure.nonzero()[0]):
            rows, columns = np.append(rows, self._start(states[new])), np.append(columns, new)
        table = self._table
        table[rows, _SEEN_AT] = time
        table[rows, _HITS] += 1
        table[rows, _VOTES + labels[columns]] += scores[columns]
        shown = table[:, _PLACE] @ _TO_BOX
        shown[rows] = boxes[columns]
        seen = np.zeros(len(table), bool)
        seen[rows] = True
        confirmed = table[:, _HITS] >= _CONFIRMING_HITS
        return Tracks(
            table[:, _ID].astype(np.int64), shown, seen, confirmed, table[:, _VOTES:].argmax(axis=1)
        )

    def _predict(self, time: float) -> None:
        table, step = self._table, time - self._time
        missed, lost = table[:, _SEEN_AT] < self._time, time - table[:, _SEEN_AT]
        if step > _PATIENCE_S or missed.any():
            waiting = table[:, _SEEN_AT] - table[:, _MOVED_AT] > _WAITING_AFTER_S
            patience = np.where(waiting, _WAITING_PATIENCE_S, _PATIENCE_S)
            patience[table[:, _HITS] < _CONFIRMING_HITS] = _NEW_PATIENCE_S
            # Jitter gives a standing vehicle a small speed, which must not carry it off unseen.
            table[waiting & missed, _PACE] = 0
            table[waiting & missed, _P00:_SEEN_AT] = _MEASUREMENT * 4, 0, 0
            table[missed, 6:8] *= 0.8
            self._table = table = table[
                lost <= np.where(missed, patience, np.maximum(patience, _PATIENCE_S))
            ]
        table[:, _PLACE] += step * table[:, _PACE]
        np.maximum(table[:, 2:4], 1, out=table[:, 2:4])
        growth = np.array([[1, 0, 0], [2 * step, 1, 0], [step**2, step, 1]])
        noise = _ACCELERATION * step**3 / 3, _ACCELERATION * step**2 / 2, _ACCELERATION * step
        table[:, _P00:_SEEN_AT] = table[:, _P00:_SEEN_AT] @ growth + noise
        self._time = time

    def _match(self, states: Array, sure: Array) -> tuple[Array, Array]:
        table = self._table
        variance = np.minimum(table[:, _P00], _MAX_VARIANCE) + _MEASUREMENT
        # Squared distances, each track's in its own units, as one matrix product.
        sizes = np.sqrt(table[:, 2:4] * np.sqrt(table[:, 2:3] * table[:, 3:4]))
        weights, ours, theirs = np.empty((len(table), 4)), table[:, _PLACE].copy(), states.copy()
        weights[:, :2], weights[:, 2:] = 1 / (sizes * sizes * variance[:, None]), _SIZE_SPREAD**-2
        ours[:, 2:], theirs[:, 2:] = np.log(ours[:, 2:]), np.log(theirs[:, 2:])
        pulls = weights * ours
        left = np.concatenate(
            [weights, -2 * pulls, (pulls * ours).sum(axis=1, keepdims=True)], axis=1
        )
        distances = (
            left @ np.concatenate([theirs * theirs, theirs, np.ones((len(theirs), 1))], axis=1).T
        )
        near = np.flatnonzero(distances < _GATE)
        rows, columns = np.divmod(near, len(theirs) or 1)
        # A track that is sure of its place has the first claim on a detection there.
        costs = distances.ravel()[near] + 2 * np.log(variance)[rows]
        order = np.lexsort((costs, ~sure[columns]))
        matches, taken = {}, set()
        for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
            if row not in matches and column not in taken:
                matches[row] = column
                taken.add(column)
        return np.fromiter(matches, np.intp), np.fromiter(matches.values(), np.intp)

    def _correct(self, rows: Array, states: Array) -> None:
        part = self._table[rows]
        gains = part[:, _P00:_P11] / (part[:, _P00:_P01] + _MEASUREMENT)
        surprise = states - part[:, _PLACE]
        part[:, _PLACE] += gains[:, :1] * surprise
        part[:, _PACE] += gains[:, 1:] * surprise
        part[:, _P11] -= gains[:, 1] * part[:, _P01]
        part[:, _P00:_P11] = gains * _MEASUREMENT
        moved = (
            np.abs(part[:, :2] - part[:, _REST_X:_MOVED_AT]) > _WAITING_REACH * part[:, 2:4]
        ).any(axis=1)
        part[moved, _REST_X:_MOVED_AT], part[moved, _MOVED_AT] = part[moved, :2], self._time
        self._table[rows] = part

    def _start(self, states: Array) -> Array:
        new = np.zeros((len(states), self._table.shape[1]))
        new[:, _PLACE], new[:, _P00], new[:, _P11] = states, _MEASUREMENT, _FIRST_SPEED
        new[:, _MOVED_AT] = self._time
        new[:, _ID] = self._next_id + np.arange(len(new))
        self._next_id += len(new)
        self._table = np.concatenate([self._table, new])
        return np.arange(len(self._table) - len(new), len(self._table))
