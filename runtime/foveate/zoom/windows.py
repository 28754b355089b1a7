"""Windows: the parts of a frame that the model is shown, as int xyxy `[V,4]`."""

import math

import numpy as np

from foveate.boxes import sizes_wh
from foveate_engines.engine import Array

NO_WINDOWS: Array = np.empty((0, 4), np.int64)


def whole(size_hw: tuple[int, int]) -> Array:
    return np.array([[0, 0, size_hw[1], size_hw[0]]])


def around(centres: Array, window_wh: Array, size_hw: tuple[int, int]) -> Array:
    """Windows centred on `[V,2]`, shifted to stay inside the frame and cut to fit it."""
    frame_wh = np.array(size_hw[::-1])
    window_wh = np.clip(np.rint(window_wh), 1, frame_wh)
    corner = np.clip(np.rint(centres - window_wh / 2), 0, frame_wh - window_wh)
    return np.concatenate([corner, corner + window_wh], axis=1).astype(np.int64)


def starts(length: int, side: int, overlap: float) -> Array:
    """Where the fewest evenly spread spans start that cover `length` and overlap by that share."""
    count = 1 + max(math.ceil((length - side) / max(side * (1 - overlap), 1)), 0)
    return np.rint(np.linspace(0, max(length - side, 0), count)).astype(np.int64)


def tiles(size_hw: tuple[int, int], window_hw: tuple[int, int], overlap: float) -> Array:
    """Windows that cover the frame, row by row."""
    height, width = min(window_hw[0], size_hw[0]), min(window_hw[1], size_hw[1])
    lefts, tops = np.meshgrid(
        starts(size_hw[1], width, overlap), starts(size_hw[0], height, overlap)
    )
    return np.stack([lefts, tops, lefts + width, tops + height], axis=-1).reshape(-1, 4)


def zooms(windows: Array, model_hw: tuple[int, int]) -> Array:
    """Model pixels for each frame pixel, in each window."""
    zoom: Array = (np.array(model_hw[::-1]) / sizes_wh(windows)).min(axis=1)
    return zoom


def window_hw(model_hw: tuple[int, int], zoom: float) -> tuple[int, int]:
    """The size of a window that the model sees at `zoom`."""
    return max(round(model_hw[0] / zoom), 1), max(round(model_hw[1] / zoom), 1)
