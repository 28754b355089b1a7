"""VAPOR, the check on MOED's result, with Han's method as its exception."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from foveate.masks import Patch
from foveate.refine.crop import Crop, Outcome
from foveate.refine.moed import denoised, edge_strength, otsu
from foveate.refine.route import optimal_area
from foveate.refine.settings import Vapor
from foveate_engines.engine import Array


def vapor(crop: Crop, settings: Vapor) -> Outcome:
    """The path is `moed`, or `han:opr` or `han:coa` by the check that failed."""
    grey, mask, box = boxed(crop)
    stages = {"filtered": edge_strength(grey, settings.sigma)}
    stages["otsu"] = otsu(stages["filtered"]).view(bool)
    edges = stages["clustered"] = denoised(stages["otsu"].view(np.uint8), settings)

    def area() -> Array:
        return stages.setdefault("filled", optimal_area(edges, settings.starts))

    failed, result = failed_check(edges, area, mask, settings), np.zeros(crop.soft.shape, bool)
    result[box] = han(grey, mask, settings, stages) if failed else stages["filled"]
    return Outcome(result, f"han:{failed}" if failed else "moed", stages)


def boxed(crop: Crop) -> tuple[Array, Array, tuple[slice, slice]]:
    """Grey pixels and mask within the mask's own box, which is the paper's crop, and its index."""
    tight = Patch(0, 0, crop.mask).trimmed()
    grey = cv2.cvtColor(crop.image[tight.region()], cv2.COLOR_RGB2GRAY)
    return grey, np.ascontiguousarray(tight.pixels), tight.region()


def failed_check(
    edges: Array, area: Callable[[], Array], mask: Array, settings: Vapor
) -> str | None:
    """OPR is the percentage of edge pixels outside the mask; COA, the area as one of the mask's."""
    count = int(np.count_nonzero(edges))
    if count == 0 or 100 * int(np.count_nonzero(edges & ~mask)) // count > settings.max_opr:
        return "opr"
    coa = 100 * int(np.count_nonzero(area())) // max(int(np.count_nonzero(mask)), 1)
    return None if settings.min_coa <= coa <= 100 else "coa"


def han(grey: Array, mask: Array, settings: Vapor, stages: dict[str, Array]) -> Array:
    """Canny's edges inside the mask, joined and filled. With no edge, the mask stays."""
    edges = stages["canny"] = canny_inside(grey, mask, settings)
    return optimal_area(edges, settings.starts) if edges.any() else mask


def canny_inside(grey: Array, mask: Array, settings: Vapor) -> Array:
    sigma = settings.canny_blur * math.sqrt(np.count_nonzero(mask))
    blurred = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), sigma)
    # Scaled, because Canny takes whole numbers and a blurred gradient is small.
    across, down = (cv2.Sobel(blurred, -1, *order, scale=16) for order in [(1, 0), (0, 1)])
    high = max(
        float(np.percentile(cv2.magnitude(across, down)[mask], settings.canny_percentile)), 1
    )
    edges = cv2.Canny(
        across.astype(np.int16), down.astype(np.int16), high / 2, high, L2gradient=True
    )
    inside: Array = (edges > 0) & mask
    return inside
