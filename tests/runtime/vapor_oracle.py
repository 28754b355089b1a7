"""MOED and VAPOR written straight from the paper, on scikit-learn and SciPy."""

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from sklearn.cluster import DBSCAN

from foveate.refine.vapor import canny_inside


def direct_strength(grey, sigma):
    along_y, along_x = (
        ndimage.gaussian_filter(grey.astype(float), sigma, order, mode="mirror", truncate=3)
        for order in [(1, 0), (0, 1)]
    )
    steered = (
        np.cos(angle) * along_x + np.sin(angle) * along_y for angle in np.radians(range(0, 360, 15))
    )
    strongest = np.max([ndimage.laplace(response, mode="mirror") for response in steered], axis=0)
    return np.uint8(np.rint(255 * strongest / max(strongest.max(), 1e-3)))


def direct_denoised(edges, settings):
    points, kept = np.argwhere(edges), np.zeros(edges.shape, bool)
    labels = (
        DBSCAN(settings.eps, min_samples=settings.min_points).fit_predict(points)
        if len(points)
        else []
    )
    for label in set(labels) - {-1}:
        if (labels == label).sum() >= edges.size / settings.size_coefficient**2:
            kept[tuple(points[labels == label].T)] = True
    return kept


def direct_route(points, start):
    """One tree serves the whole route, which is far kinder than the paper's tree for each step."""
    tree, visited, path = KDTree(points), np.zeros(len(points), bool), [start]
    while len(path) < len(points):
        visited[path[-1]], count = True, 16
        while True:
            distances, near = tree.query(points[path[-1]], min(count, len(points)))
            free = ~visited[near]
            if free.any() and (distances[free][0] < distances[-1] or count >= len(points)):
                break
            count *= 4
        path.append(near[free & (distances == distances[free][0])].min())
    return np.int32(points[path][:, ::-1])


def direct_area(edges, starts):
    points, options = np.argwhere(edges), []
    for start in sorted({n * len(points) // starts for n in range(starts)}):
        path = direct_route(points, start)
        area = ndimage.binary_fill_holes(
            cv2.polylines(np.zeros(edges.shape, np.uint8), [path], True, 1)
        )
        length = np.linalg.norm(path - np.roll(path, 1, 0), axis=1).sum()
        options.append((round(length, 3), -area.sum(), start, area))
    return min(options)[-1]


def direct_vapor(crop, settings):
    """The mask over the input mask's box, and the path."""
    (box,) = ndimage.find_objects(crop.mask.astype(int))
    grey, mask = cv2.cvtColor(crop.image[box], cv2.COLOR_RGB2GRAY), crop.mask[box]
    edges = direct_denoised(
        cv2.threshold(direct_strength(grey, settings.sigma), 0, 1, cv2.THRESH_OTSU)[1], settings
    )
    failed = "opr"
    if edges.any() and int(100 * (edges & ~mask).sum() / edges.sum()) <= settings.max_opr:
        area, failed = direct_area(edges, settings.starts), "coa"
        if settings.min_coa <= int(100 * area.sum() / mask.sum()) <= 100:
            return area, "moed"
    edges = canny_inside(grey, mask, settings)
    return direct_area(edges, settings.starts) if edges.any() else mask, f"han:{failed}"
