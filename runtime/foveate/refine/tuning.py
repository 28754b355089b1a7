"""Fitting refinement to labelled masks, one parameter at a time as the paper does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar, cast, get_args

import cv2
import numpy as np
from msgspec.structs import replace

from foveate.masks import Patch
from foveate.refine.crop import Crop, der
from foveate.refine.moed import denoised, edge_strength, otsu
from foveate.refine.refiner import refine_crop
from foveate.refine.route import optimal_area
from foveate.refine.settings import Crf, Method, Settings, Shrink, Vapor
from foveate.refine.vapor import boxed, failed_check, han
from foveate_engines.engine import Array
from foveate_engines.errors import FoveateError

Parameters = TypeVar("Parameters", bound=Vapor | Crf | Shrink)
MIN_EXAMPLES = 8
_HELD_OUT = 0.3
_VAPOR_VALUES: dict[str, Sequence[Any]] = {
    "canny_blur": (0.01, 0.025, 0.04, 0.06),
    "canny_percentile": (50, 65, 80, 90),
    "max_opr": (0, 10, 19, 30, 45, 60, 100),
    "min_coa": (10, 20, 28, 36, 50),
    "sigma": (0.7, 1, 1.5, 2, 3, 4, 6),
    "min_points": (5, 8, 11, 13),
    "size_coefficient": (5, 7, 10, 14, 21, 30),
}
_CRF_VALUES: dict[str, Sequence[Any]] = {
    "appearance_weight": (1.5, 3, 6, 12),
    "colour_sigma": (6, 13, 30),
    "reach": (0.15, 0.5),
}


@dataclass(frozen=True)
class Example:
    """A found mask's crop and the true mask over it. `outside` counts true pixels beyond the crop."""

    photo: str
    crop: Crop
    truth: Array
    outside: float

    @classmethod
    def of(cls, photo: str, image: Array, found: Patch, truth: Patch) -> "Example":
        crop, whole = Crop.around(image, found), np.count_nonzero(truth.pixels)
        within = truth.within(crop.xyxy)
        scaled = cv2.resize(within.astype(np.float32), crop.soft.shape[::-1]) > 0.5
        return cls(photo, crop, scaled, float(whole - within.sum()) * scaled.size / within.size)

    def der(self, mask: Array) -> float:
        either = np.count_nonzero(mask | self.truth)
        return float(100 - (100 - der(mask, self.truth)) * either / max(either + self.outside, 1))


@dataclass(frozen=True)
class Tuning:
    """The best settings, and each method's mean DER on the fitted and the held-out examples."""

    settings: Settings
    ders: dict[Method, tuple[float, float]]
    fitted: int
    held_out: int


def ders_of(examples: Sequence[Example], settings: Settings) -> Array:
    return np.array([e.der(refine_crop(e.crop, settings).mask) for e in examples])


def tune(examples: Sequence[Example], progress: Callable[[int, int], None]) -> Tuning:
    """Fit on most photos. Recommend the best method there only if it also wins on the rest."""
    photos = sorted({example.photo for example in examples})
    if len(examples) < MIN_EXAMPLES or len(photos) < 2:
        raise FoveateError(
            f"Tuning needs {MIN_EXAMPLES} found masks that overlap a label, in 2 photos or more. "
            f"There are {len(examples)}, in {len(photos)}."
        )
    np.random.default_rng(0).shuffle(photos)
    held_photos = set(photos[: max(round(_HELD_OUT * len(photos)), 1)])
    fitted, held = (
        [e for e in examples if (e.photo in held_photos) == side] for side in (False, True)
    )
    progress(0, 3)
    settings = Settings(vapor=tune_vapor(fitted))
    progress(1, 3)
    crf = _descend(
        Crf(), _CRF_VALUES, lambda p: ders_of(fitted, Settings(method="crf", crf=p)).mean(), 1
    )
    shares = {"share": (0.9, 0.8, 0.7, 0.6, 0.5, 0.43, 0.35)}
    shrink = _descend(
        Shrink(), shares, lambda p: ders_of(fitted, Settings(method="shrink", shrink=p)).mean(), 1
    )
    progress(2, 3)
    settings = replace(settings, crf=crf, shrink=shrink)
    methods: tuple[Method, ...] = get_args(Method)
    scores = {
        m: [ders_of(part, replace(settings, method=m)) for part in (fitted, held)] for m in methods
    }
    best = min(methods, key=lambda method: scores[method][0].mean())
    gains = scores["none"][1] - scores[best][1]
    convincing = gains.mean() > max(0.5, gains.std() / np.sqrt(len(gains)))
    progress(3, 3)
    means = {method: (float(a.mean()), float(b.mean())) for method, (a, b) in scores.items()}
    return Tuning(
        replace(settings, method=best if convincing else "none"), means, len(fitted), len(held)
    )


def tune_vapor(examples: Sequence[Example]) -> Vapor:
    """Each stage is computed once for the parameters that it depends on."""
    greys, masks, boxes = zip(*(boxed(example.crop) for example in examples), strict=True)

    def der_of(place: int, mask: Array) -> float:
        result = np.zeros_like(examples[place].truth)
        result[boxes[place]] = mask
        return examples[place].der(result)

    @cache
    def edges(place: int, stage: Vapor) -> Array:
        return denoised(otsu(edge_strength(greys[place], stage.sigma)), stage)

    @cache
    def area(place: int, stage: Vapor) -> Array:
        return optimal_area(edges(place, stage), stage.starts)

    @cache
    def exception(place: int, stage: Vapor) -> float:
        return der_of(place, han(greys[place], masks[place], stage, {}))

    def cost(place: int, chosen: Vapor) -> float:
        stage = Vapor(
            sigma=chosen.sigma,
            min_points=chosen.min_points,
            size_coefficient=chosen.size_coefficient,
        )
        if failed_check(edges(place, stage), lambda: area(place, stage), masks[place], chosen):
            return exception(
                place, Vapor(canny_blur=chosen.canny_blur, canny_percentile=chosen.canny_percentile)
            )
        return der_of(place, area(place, stage))

    return _descend(
        Vapor(), _VAPOR_VALUES, lambda p: sum(cost(n, p) for n in range(len(examples))), 2
    )


def _descend(
    start: Parameters,
    values: Mapping[str, Sequence[Any]],
    cost: Callable[[Parameters], float],
    rounds: int,
) -> Parameters:
    best: Any = start
    remembered = cache(cost)
    for name, options in [*values.items()] * rounds:
        best = min([best, *(replace(best, **{name: option}) for option in options)], key=remembered)
    return cast(Parameters, best)
