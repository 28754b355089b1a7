"""One foreground model as a member of an ensemble. Probabilities are uint8, 0 to 255."""

import cv2
import numpy as np

from foveate.pixels import fit_into
from foveate_engines.engine import Array, Engine

HALF = 127


def predict(engine: Engine, picture: Array, size_hw: tuple[int, int]) -> Array:
    """The model's probability over `picture`, at `size_hw`."""
    card = engine.card
    batch = np.empty((1, *card.size_hw, 3), np.uint8)
    place = fit_into(batch[0], picture, card)
    mask = engine.run(batch)["mask"][0]
    down, across = (side / full for side, full in zip(mask.shape, card.size_hw, strict=True))
    top, left = int(place.top * down), int(place.left * across)
    shown = mask[
        top : top + max(round(place.height * down), 1),
        left : left + max(round(place.width * across), 1),
    ]
    return np.asarray(cv2.resize(cv2.convertScaleAbs(shown, alpha=255), size_hw[::-1]))


def difference(first: Array, second: Array) -> float:
    """The paper's frame difference: the share of pixels on which two masks disagree."""
    return float(np.count_nonzero((first > HALF) != (second > HALF)) / first.size)


def mean_of(outputs: list[Array]) -> Array:
    mean = outputs[0]
    for count, output in enumerate(outputs[1:], 2):
        mean = cv2.addWeighted(mean, 1 - 1 / count, output, 1 / count, 0)
    return mean
