"""Whether two runs of one network give the same results."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from foveate.boxes import grown, ious
from foveate.instances import Instances
from foveate.masks import mask_iou
from foveate_engines.card import Card, Precision
from foveate_engines.engine import Array

Verdict = Literal["same", "differs", "proves nothing"]


class Tolerance(NamedTuple):
    """Instances from `min_score` up are compared; one matches only if its score is near enough."""

    min_score: float
    matched: float
    score: float
    mask_iou: float
    probability: float
    psnr: float


TOLERANCES: dict[Precision, Tolerance] = {
    "fp32": Tolerance(0.05, 0.98, 1e-3, 0.95, 1e-3, 55),
    "fp16": Tolerance(0.25, 0.90, 0.05, 0.90, 0.1, 48),
    "int8": Tolerance(0.25, 0.75, 0.20, 0.85, 0.6, 36),
}
_MIN_BOX_IOU = 0.5


@dataclass(frozen=True)
class Comparison:
    title: str
    verdict: Verdict
    figures: dict[str, float]

    def __str__(self) -> str:
        figures = ", ".join(f"{name} {value:.4g}" for name, value in self.figures.items())
        why = ": nothing was detected. Pass --images" if self.verdict == "proves nothing" else ""
        return f"{self.title}: {self.verdict}{why}" + (f" ({figures})" if figures else "")


def compare(
    title: str, inputs: Iterable[Array], first: Iterable[Any], second: Iterable[Any], card: Card
) -> Comparison:
    """Compare each image's two results: `Instances`, masks or pictures, by the card's task."""
    pairs = (
        (_placeless(one), _placeless(other))
        if card.task == "instances" and np.ptp(image) == 0
        else (one, other)
        for image, one, other in zip(inputs, first, second, strict=True)
    )
    judges: dict[str, Any] = {
        "instances": _instances,
        "foreground": _foregrounds,
        "upscale": _pictures,
    }
    passed, figures = judges[card.task](pairs, TOLERANCES[card.precision])
    return Comparison(
        title, "proves nothing" if passed is None else "same" if passed else "differs", figures
    )


def _placeless(found: Instances) -> Instances:
    """On a frame of one colour many places tie exactly, so only classes and scores can agree."""
    return Instances(np.zeros_like(found.boxes), found.scores, found.labels, found.size_hw)


def _instances(
    pairs: Iterable[tuple[Instances, Instances]], limits: Tolerance
) -> tuple[bool | None, dict[str, float]]:
    total, errors, overlaps = 0, [], []
    for first, second in pairs:
        matches = _matches(first, second, limits)
        # A match just under the threshold on one side is no difference, so each side is counted.
        for side, found in enumerate((first, second)):
            matched = {match[side] for match in matches}
            total += len(set(np.flatnonzero(found.scores >= limits.min_score).tolist()) - matched)
        for one, other in matches:
            errors.append(abs(float(first.scores[one] - second.scores[other])))
            if first.boxes[one].any():
                overlaps.append(mask_iou(first.patch(one).hard(), second.patch(other).hard()))
    if not total + len(overlaps):
        return None, {}
    share = 2 * len(errors) / (2 * len(errors) + total)
    overlap = float(np.mean(overlaps)) if overlaps else 0.0
    figures = {
        "instances": len(errors) + math.ceil(total / 2),
        "matched": share,
        "score error": max(errors, default=0.0),
        "mask IoU": overlap,
    }
    return share >= limits.matched and overlap >= limits.mask_iou, figures


def _matches(first: Instances, second: Instances, limits: Tolerance) -> list[tuple[int, int]]:
    # Growing by a pixel gives a box of no area something to overlap with.
    fit = ious(grown(first.boxes, 1)[:, None], grown(second.boxes, 1)[None])
    gap = np.abs(first.scores[:, None] - second.scores)
    fit *= (first.labels[:, None] == second.labels) & (gap <= limits.score)
    fit *= np.maximum(first.scores[:, None], second.scores) >= limits.min_score
    fit -= gap  # parts boxes that are equal
    matches = []
    while fit.size and fit.max() >= _MIN_BOX_IOU:
        one, other = divmod(int(fit.argmax()), fit.shape[1])
        matches.append((one, other))
        fit[one], fit[:, other] = 0, 0
    return matches


def _foregrounds(
    pairs: Iterable[tuple[Array, Array]], limits: Tolerance
) -> tuple[bool | None, dict[str, float]]:
    error, shared, either = 0.0, 0, 0
    for first, second in pairs:
        error = max(error, float(np.quantile(np.abs(first - second), 0.999)))
        shared += int(np.count_nonzero((first > 0.5) & (second > 0.5)))
        either += int(np.count_nonzero((first > 0.5) | (second > 0.5)))
    figures = {"probability error": error}
    if not either:
        return None if error <= limits.probability else False, figures
    passed = error <= limits.probability and shared / either >= limits.mask_iou
    return passed, figures | {"mask IoU": shared / either}


def _pictures(
    pairs: Iterable[tuple[Array, Array]], limits: Tolerance
) -> tuple[bool | None, dict[str, float]]:
    worst = max(float(np.square(first.astype(float) - second).mean()) for first, second in pairs)
    psnr = 10 * math.log10(255**2 / max(worst, 1e-5))
    return psnr >= limits.psnr, {"lowest PSNR": psnr}
