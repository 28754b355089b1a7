"""The paper's route: always step to the nearest pixel not yet visited, then fill."""

from functools import lru_cache

import cv2
import numpy as np

from foveate_engines.engine import Array

_REACH = 7


@lru_cache(maxsize=512)
def _steps(width: int) -> list[int]:
    """Offsets in a flattened picture, nearest first; equals in raster order."""
    span = range(-_REACH, _REACH + 1)
    near = sorted((dy * dy + dx * dx, dy * width + dx) for dy in span for dx in span)
    return [offset for distance, offset in near[1:] if distance <= _REACH**2]


def route(points: Array, start: int) -> Array:
    """The (x, y) of every set pixel, in visiting order from the `start`-th.

    On a grid the nearest pixel is nearly always a few steps away, so a scan outwards replaces the
    paper's k-d tree.
    """
    padded = np.pad(points, _REACH)
    width, free = padded.shape[1], bytearray(padded.tobytes())
    still_free, left = np.frombuffer(free, bool), np.flatnonzero(padded)
    steps, here, visited = _steps(width), int(left[start]), []
    for _ in range(len(left) - 1):
        free[here] = 0
        visited.append(here)
        for step in steps:
            if free[here + step]:
                here += step
                break
        else:
            left = left[still_free[left]]
            rows, columns = np.divmod(left, width)
            here = int(left[((rows - here // width) ** 2 + (columns - here % width) ** 2).argmin()])
    rows, columns = np.divmod(np.array([*visited, here], np.int32), width)
    return np.column_stack([columns - _REACH, rows - _REACH])


def filled(points: Array, path: Array) -> Array:
    """Bool: a closed route and all that a flood from outside cannot reach."""
    canvas = cv2.copyMakeBorder(points.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    legs = np.stack([path, np.roll(path, -1, axis=0)], axis=1)
    jumps = legs[np.abs(legs[:, 0] - legs[:, 1]).max(axis=1) > 1] + 1
    cv2.polylines(canvas, list(jumps), False, 1)
    cv2.floodFill(canvas, None, (0, 0), 2)
    inside: Array = canvas[1:-1, 1:-1] != 2
    return inside


def optimal_area(points: Array, starts: int) -> Array:
    """The fill of the shortest route, and of those the largest.

    The paper draws its starts at random. Ours are evenly spread, so that a result repeats.
    """
    count = int(np.count_nonzero(points))
    if count == 0:
        return np.zeros(points.shape, bool)
    paths = [route(points, start) for start in sorted({n * count // starts for n in range(starts)})]
    lengths = [round(cv2.arcLength(path, True), 3) for path in paths]
    fills = [
        filled(points, p)
        for p, length in zip(paths, lengths, strict=True)
        if length == min(lengths)
    ]
    return max(fills, key=np.count_nonzero)
