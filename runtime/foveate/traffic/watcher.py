"""One camera's frames to tracks and crossings."""

from typing import NamedTuple

import numpy as np

from foveate.boxes import areas, intersections, ious, touching_pairs
from foveate.instances import Instances
from foveate.traffic.counter import Crossing, LineCounter
from foveate.traffic.health import PictureHealth, Seconds
from foveate.traffic.site import Camera
from foveate.traffic.speed import ground_homography
from foveate.traffic.tracker import Tracker, Tracks
from foveate.zoom.segmenter import Inspector
from foveate.zoom.video import VideoZoom
from foveate_engines.engine import Array

_SAME_VEHICLE_IOU = 0.7
_RIDER_SHARE = 0.3
_RIDDEN = ("bicycle", "motorcycle")


class Watched(NamedTuple):
    """`tracks` are in the frame's own pixels."""

    tracks: Tracks
    crossings: list[Crossing]
    seconds: Seconds


class RoadWatcher:
    """The segmenter should pass weak detections too: they keep tracks alive."""

    def __init__(
        self, segmenter: Inspector, camera: Camera, windows: int, min_score: float
    ) -> None:
        self.zoom, self._segmenter, self._camera = VideoZoom(windows), segmenter, camera
        self._tracker = Tracker(max(len(segmenter.card.labels), 1), min_score)
        self._health, self._size_wh = PictureHealth(), camera.size
        self._counter: LineCounter | None = None

    def watch(self, time: float, image: Array) -> Watched:
        """Take the next RGB frame, at `time` seconds on any steady clock."""
        self._size_wh = self._size_wh or (image.shape[1], image.shape[0])
        if self._counter is None:
            ground = self._camera.ground
            homography = (
                ground_homography([p.pixel for p in ground], [p.metres for p in ground])
                if ground
                else None
            )
            self._counter = LineCounter(self._camera.line, self._size_wh, homography)
        # Tracking happens in the pixels that the lines were drawn in, whatever the stream's size.
        to_frame = np.tile(np.array(image.shape[1::-1]) / self._size_wh, 2)
        self.zoom.advance(time, self._tracker.expected(time) * to_frame)
        found = one_for_each_vehicle(self._segmenter.inspect(image, self.zoom).instances)
        tracks = self._tracker.update(time, found.boxes / to_frame, found.scores, found.labels)
        crossings = self._counter.update(time, tracks)
        return Watched(
            tracks._replace(boxes=tracks.boxes * to_frame),
            crossings,
            self._health.update(time, image),
        )

    def finish(self) -> list[Crossing]:
        """The crossings that were still waiting for more frames."""
        return self._counter.settled() if self._counter else []


def one_for_each_vehicle(found: Instances) -> Instances:
    """Drop a vehicle's second label, and the person who rides it."""
    pairs = touching_pairs(found.boxes)
    one, other = np.concatenate(pairs), np.concatenate(pairs[::-1])
    names, boxes = np.array([name.lower() for name in found.names], str), found.boxes
    person, ridden = names == "person", np.isin(names, _RIDDEN)
    weaker = (found.scores[one] < found.scores[other]) | (
        (found.scores[one] == found.scores[other]) & (one > other)
    )
    doubled = weaker & ~person[other] & (ious(boxes[one], boxes[other]) > _SAME_VEHICLE_IOU)
    shared = areas(intersections(boxes[one], boxes[other])) / np.maximum(areas(boxes[one]), 1)
    aboard = person[one] & ~person[other] & (shared > np.where(ridden[other], _RIDER_SHARE, 0.9))
    return found[np.setdiff1d(np.arange(len(found)), one[doubled | aboard])]
