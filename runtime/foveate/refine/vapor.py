"""VAPOR, the check on MOED's result, with Han's method as its exception."""

from collections.abc import Callable

import cv2
import numpy as np

from foveate.refine.crop import Crop, Outcome
from foveate.refine.moed import denoised, edge_strength, otsu
from foveate.refine.route import optimal_area
from foveate.refine.settings import Vapor
from foveate_engines.engine import Array


def vapor(crop: Crop, settings: Vapor) -> Outcome:
    """The path is `moed`, or `han:opr` or `han:coa` by the check that failed."""
    grey, mask = cv2.cvtColor(crop.image, cv2.COLOR_RGB2GRAY), crop.mask
    stages = {"filtered": edge_strength(grey, settings.sigma)}
    stages["otsu"] = otsu(stages["filtered"]).view(bool)
    edges = stages["clustered"] = denoised(stages["otsu"].view(np.uint8), settings)

    def area() -> Array:
        return stages.setdefault("filled", optimal_area(edges, settings.starts))

    if (failed := failed_check(edges, area, mask, settings)) is None:
        return Outcome(stages["filled"], "moed", stages)
    return Outcome(han(grey, mask, settings, stages), f"han:{failed}", stages)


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
    edges = stages["canny"] = (cv2.Canny(grey, settings.canny / 3, settings.canny) > 0) & mask
    return optimal_area(edges, settings.starts) if edges.any() else mask
