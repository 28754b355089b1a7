"""MOED: edges at every orientation, with noise removed by density."""

from functools import cache

import cv2
import numpy as np

from foveate.refine.settings import Vapor
from foveate_engines.engine import Array

# Half a turn is enough: the other half only changes the sign.
_ANGLES = np.radians(np.arange(0, 180, 15))
_STEERING = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)


@cache
def gaussian_kernels(sigma: float) -> tuple[Array, Array]:
    """A Gaussian and its derivative, to three sigmas."""
    places = np.arange(-int(3 * sigma + 0.5), int(3 * sigma + 0.5) + 1)
    bell = np.exp(-(places**2) / (2 * sigma**2))
    bell /= bell.sum()
    return bell, places / sigma**2 * bell


def edge_strength(grey: Array, sigma: float) -> Array:
    """uint8: the strongest Laplacian of the steered filter, over all angles.

    Both filters are linear, so every angle is a mix of the responses along x and y.
    """
    bell, slope = gaussian_kernels(sigma)
    bases = [
        cv2.Laplacian(cv2.sepFilter2D(grey, cv2.CV_32F, *kernels), cv2.CV_32F).ravel()
        for kernels in [(slope, bell), (bell, slope)]
    ]
    strongest = np.abs(_STEERING @ np.array(bases)).max(axis=0).reshape(grey.shape)
    return np.asarray(cv2.convertScaleAbs(strongest, alpha=255 / max(float(strongest.max()), 1e-3)))


def otsu(strength: Array) -> Array:
    return cv2.threshold(strength, 0, 1, cv2.THRESH_OTSU)[1]


def dbscan(points: Array, eps: float, min_points: int) -> Array:
    """Cluster the set pixels of a 0/1 picture, as scikit-learn would in raster order.

    Gives each pixel's cluster from 1, and 0 for noise.
    """
    reach = int(eps)
    down, across = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    disc = (down**2 + across**2 <= eps**2).astype(np.uint8)
    near = cv2.filter2D(points, -1, disc.astype(np.float32), borderType=cv2.BORDER_CONSTANT)
    core = (near >= min_points) & (points > 0)
    count, labelled = cv2.connectedComponents(
        core.view(np.uint8), connectivity=8 if disc[reach - 1, reach - 1] else 4
    )
    # A cluster is named by its first core pixel, and a border pixel goes to the first that reaches it.
    places, pieces = np.flatnonzero(core), np.asarray(labelled, np.int32)
    owners, names = pieces.ravel()[places], np.full(count, np.inf, np.float32)
    names[owners[::-1]] = places[::-1] + 1
    while True:
        reached = cv2.erode(np.minimum(names, 2**24)[pieces], disc)
        lower = reached.ravel()[places]
        changed = lower < names[owners]
        if not changed.any():
            return np.where((points > 0) & (reached < 2**24), reached, 0).astype(np.int32)
        np.minimum.at(names, owners[changed], lower[changed])


def denoised(edges: Array, settings: Vapor) -> Array:
    """Bool: the edge pixels in clusters that are large for the picture."""
    clusters = dbscan(edges, settings.eps, settings.min_points)
    large = np.bincount(clusters.ravel()) >= edges.size / settings.size_coefficient**2
    large[0] = False
    kept: Array = large[clusters]
    return kept
