"""Speed on the road, from points in the picture and their capture times."""

from collections.abc import Sequence

import cv2
import numpy as np

from foveate_engines.engine import Array

_MIN_POINTS = 3
_MIN_SPAN_S = 0.3


def ground_homography(
    pixels: Sequence[tuple[float, float]], metres: Sequence[tuple[float, float]]
) -> Array:
    """From the picture to the road. Raises ValueError for points that cannot describe one."""
    if len(pixels) < 4:
        raise ValueError(f"speed needs 4 ground points or more, and there are {len(pixels)}")
    picture, road = np.array(pixels, float), np.array(metres, float)
    corners = [len(cv2.convexHull((p - p[0]).astype(np.float32))) for p in (picture, road)]
    matrix: Array | None = (
        cv2.findHomography(picture, road - road[0])[0] if min(corners) >= 4 else None
    )
    depths = np.zeros(1) if matrix is None else picture @ matrix[2, :2] + matrix[2, 2]
    if matrix is None or (depths * depths[0]).min() <= 0:
        raise ValueError(
            "the ground points must be the corners of an area, in the same order in pixels and in metres"
        )
    return matrix


def speed_kmh(homography: Array, times: Array, pixels: Array) -> float | None:
    """A straight-line fit in which far points, where a pixel is many metres, count for little."""
    if len(times) < _MIN_POINTS or np.ptp(times) < _MIN_SPAN_S:
        return None
    road, lower = (
        cv2.perspectiveTransform(pixels[None] + (0.0, step), homography)[0] for step in (0, 1)
    )
    weights = 1 / np.maximum(np.square(road - lower).sum(axis=1), 1e-12)
    times = times - times @ weights / weights.sum()
    velocity = (weights * times) @ road / (weights @ times**2)
    return 3.6 * float(np.hypot(*velocity))
