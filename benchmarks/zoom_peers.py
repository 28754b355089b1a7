"""SAHI, supervision and Ultralytics, each as a function to time and one to read its result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import supervision as sv
from pycocotools import mask as rle
from sahi import AutoDetectionModel
from sahi.predict import get_prediction, get_sliced_prediction
from ultralytics import YOLO

from benchmarks.datasets import ROAD_USERS, encoded

MIN_SCORE = 0.25


@dataclass(frozen=True)
class Contender:
    """`find` is timed. `annotate` turns its result into (xyxy, score, RLE) rows, and is not."""

    tool: str
    setting: str
    find: Callable
    annotate: Callable


@dataclass(frozen=True)
class Peer:
    plain: Contender
    merges: tuple[str, ...]
    sliced: Callable[[int, str], Contender]


def sahi(weights: Path, min_score: float = MIN_SCORE) -> Peer:
    model = AutoDetectionModel.from_pretrained(
        "ultralytics", str(weights), confidence_threshold=min_score, device="cpu", task="segment"
    )
    # Without this SAHI misplaces the masks of a fixed-size ONNX file on non-square frames.
    model.model.overrides["retina_masks"] = True
    # Filtering in Ultralytics spares SAHI the masks of other classes.
    model.model.overrides["classes"] = _wanted(model.model)

    def annotate(result, size_hw):
        for found in result.object_prediction_list:
            mask = rle.merge(rle.frPyObjects(found.mask.segmentation, *size_hw))
            mask["counts"] = mask["counts"].decode()
            yield found.bbox.to_xyxy(), found.score.value, mask

    def sliced(side, merge):
        find = partial(
            get_sliced_prediction,
            detection_model=model,
            slice_height=side,
            slice_width=side,
            postprocess_type=merge.split()[0],
            postprocess_match_metric=merge.split()[1],
            postprocess_class_agnostic=True,
            verbose=0,
        )
        return Contender("SAHI", f"{side} {merge}", find, annotate)

    plain = Contender("SAHI", "unsliced", partial(get_prediction, detection_model=model), annotate)
    return Peer(plain, ("NMS IOS", "GREEDYNMM IOS", "NMS IOU"), sliced)


def supervision(weights: Path, min_score: float = MIN_SCORE) -> Peer:
    model = YOLO(weights, task="segment")
    options = {"conf": min_score, "classes": _wanted(model), "verbose": False, "device": "cpu"}

    def detect(rgb):
        result = model(rgb[:, :, ::-1], retina_masks=True, **options)[0]
        found = sv.Detections.from_ultralytics(result)
        found.class_id[:] = 0  # the score ignores classes, so its merge may too
        return found

    def annotate(found, size_hw):
        for place in range(len(found)):
            yield found.xyxy[place], found.confidence[place], encoded(np.asarray(found.mask[place]))

    def sliced(side, merge):
        slicer = sv.InferenceSlicer(
            detect,
            slice_wh=side,
            overlap_wh=side // 5,
            overlap_filter="non_max_merge" if merge.startswith("NMM") else "non_max_suppression",
            overlap_metric=sv.OverlapMetric[merge.split()[1]],
            compact_masks=True,
        )
        return Contender("supervision", f"{side} {merge}", slicer, annotate)

    plain = Contender("Ultralytics", "plain", detect, annotate)
    return Peer(plain, ("NMS IOS", "NMM IOS", "NMS IOU"), sliced)


def _wanted(model: YOLO) -> list[int]:
    return [label for label, name in model.names.items() if name in ROAD_USERS]
