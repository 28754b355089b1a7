"""DenseCRF on a crop: an appearance kernel, a smoothness kernel, and mean field."""

import math

import cv2
import numpy as np

from foveate.refine.crop import Crop, Outcome
from foveate.refine.settings import Crf
from foveate_engines.engine import Array

_LANDMARKS = 300
_SUREST = 0.97
_SOFTENING = 0.03  # of the crop's side


def crf(crop: Crop, settings: Crf) -> Outcome:
    # A hard mask says nothing of where it might be wrong, so its rim is made unsure.
    prior = cv2.GaussianBlur(crop.soft, (0, 0), _SOFTENING * math.sqrt(crop.soft.size))
    belief = mean_field(crop.image, prior, settings)
    return Outcome(belief > 0.5, "crf", {"prior": prior, "belief": belief})


def mean_field(image: Array, prior: Array, settings: Crf, landmarks: int = _LANDMARKS) -> Array:
    """Each pixel's probability of being the object. Both kernels are normalised.

    Appearance messages come from a lattice of about `landmarks` pixels, which keeps the cost
    linear in the crop. With as many landmarks as pixels it is exact.
    """
    places = np.indices(prior.shape).transpose(1, 2, 0) / (settings.reach * math.sqrt(prior.size))
    features = np.dstack([places, (image - image.mean()) / settings.colour_sigma]).astype(
        np.float32
    )
    stride = math.ceil(math.sqrt(prior.size / landmarks))
    lattice = tuple(slice(min(stride, side) // 2, None, stride) for side in prior.shape)
    appearance = _gaussian_rows(features.reshape(-1, 5), features[lattice].reshape(-1, 5))
    appearance_sums = appearance.sum(axis=1)

    def blurred(values: Array) -> Array:
        return cv2.GaussianBlur(
            values, (0, 0), settings.smoothness_sigma, borderType=cv2.BORDER_CONSTANT
        )

    smoothness_sums = blurred(np.ones(prior.shape, np.float32))
    prior = prior.clip(1 - _SUREST, _SUREST).astype(np.float32)
    unary, lean = np.log(prior / (1 - prior)), 2 * prior - 1
    for _ in range(settings.iterations):
        alike = (appearance @ lean[lattice].ravel() / appearance_sums).reshape(prior.shape)
        near = blurred(lean) / smoothness_sums
        lean = np.tanh(
            (unary + settings.appearance_weight * alike + settings.smoothness_weight * near) / 2
        )
    belief: Array = (lean + 1) / 2
    return belief


def _gaussian_rows(pixels: Array, landmarks: Array) -> Array:
    """exp(-distance^2 / 2) up to a factor in each row, which normalising removes."""
    logs = pixels @ landmarks.T
    logs -= np.square(landmarks).sum(axis=1) / 2
    logs -= logs.max(axis=1, keepdims=True)
    # The floor keeps out denormal numbers, which are very slow.
    rows: Array = np.exp(np.maximum(logs, -30, out=logs), out=logs)
    return rows
