"""Tracking plus counting against Roboflow's ByteTrack with supervision's LineZone.

Run: python -m benchmarks.tracking
"""

import sys
import time

import numpy as np
import supervision as sv
from trackers import ByteTrackTracker

from foveate.profiling import peak_memory_mb
from foveate.traffic.counter import LineCounter
from foveate.traffic.site import Line
from foveate.traffic.tracker import Tracker
from foveate_cli.console import print_table
from tests.runtime.rendered_traffic import Road, count

FPS, SECONDS = 25, 60


def theirs(frames, line, threshold):
    tracker = ByteTrackTracker(frame_rate=FPS, track_activation_threshold=0.3)
    ends = sv.Point(*line.start), sv.Point(*line.end)
    zone = sv.LineZone(
        *ends, triggering_anchors=[sv.Position.BOTTOM_CENTER], minimum_crossing_threshold=threshold
    )
    detections = [
        sv.Detections(boxes, confidence=scores, class_id=labels)
        for _, boxes, scores, labels in frames
    ]
    start = time.perf_counter()
    for found in detections:
        tracked = tracker.update(found)
        zone.trigger(tracked[tracked.tracker_id >= 0])
    return time.perf_counter() - start, zone.in_count, zone.out_count


def ours(frames, line, size_wh):
    start = time.perf_counter()
    forward = [crossing.forward for crossing in count(frames, [line], size_wh)]
    return time.perf_counter() - start, sum(forward), len(forward) - sum(forward)


def side_by_side(frames, width):
    times, boxes, scores, labels = zip(*frames, strict=True)
    moved = [own + np.array([width, 0, width, 0]) * place for place, own in enumerate(boxes)]
    return times[0], *map(np.concatenate, (moved, scores, labels))


def million_frames():
    """Step time at the start and the end of a million frames."""
    road, rng = Road(), np.random.default_rng(0)
    frames = list(road.frames(road.vehicles(rng, 40), rng, 40, FPS, misses=0.1))
    tracker, counter, laps = Tracker(2), LineCounter(road.lines, road.size_wh, road.homography), []
    for lap in range(1000):
        start = time.perf_counter()
        for moment, *found in frames:
            counter.update(40 * lap + moment, tracker.update(40 * lap + moment, *found))
        laps.append((1e6 * (time.perf_counter() - start) / len(frames), peak_memory_mb()))
    print(
        "A million frames, microseconds a step and MB:",
        np.median(laps[:50], 0),
        "to",
        np.median(laps[-50:], 0),
    )


def main() -> None:
    rows = []
    road, rng = Road(7), np.random.default_rng(0)
    for copies in (1, 19):
        # Many vehicles are several such roads side by side, with one line across them all.
        fleets, width = [road.vehicles(rng, SECONDS) for _ in range(copies)], road.size_wh[0]
        frames = [
            side_by_side(parts, width)
            for parts in zip(
                *(road.frames(f, rng, SECONDS, FPS, misses=0.1) for f in fleets), strict=True
            )
        ]
        vehicles, y = np.concatenate(fleets), road.lines[0].start[1]
        line, away = Line("all", (0, y), (copies * width, y)), int((vehicles[:, 0] % 2 == 0).sum())
        results = {"foveate": ours(frames, line, road.size_wh)}
        results |= {f"Roboflow, threshold {n}": theirs(frames, line, n) for n in (1, 2)}
        for name, (seconds, forward, backward) in results.items():
            errors = abs(forward - away) + abs(backward - len(vehicles) + away)
            in_view = int(np.median([len(frame[1]) for frame in frames]))
            rows.append(
                (in_view, name, f"{1e3 * seconds / len(frames):.3f}", errors, len(vehicles))
            )
    print_table(["in view", "tool", "ms a frame", "counting errors", "of"], rows)
    if "--million" in sys.argv:
        million_frames()


if __name__ == "__main__":
    main()
