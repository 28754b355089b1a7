"""Accuracy and host time of each ensemble. Run: python -m benchmarks.people CLIPS MODEL MODEL..."""

import sys
import time
import zlib
from pathlib import Path

import cv2
import numpy as np

from foveate import PeopleMasker, load_engine, read_image
from foveate.ensemble.members import HALF, difference
from foveate.ensemble.published import THRESHOLD, FramesEnsemble
from foveate.profiling import Stopwatch, TimedEngine
from foveate.scoring.foreground import grouped, read_mask, score_clip
from foveate_cli.console import print_table


class Remembering:
    """Most methods show a model the same whole frames, so each is run once."""

    def __init__(self, engine):
        self.engine, self.card, self.backend, self.known = engine, engine.card, engine.backend, {}

    def run(self, images):
        key = zlib.crc32(images.data)
        if key not in self.known:
            self.known[key] = self.engine.run(images)
        return self.known[key]


def read_clips(folder: Path):
    return {
        clip.name: (
            [read_image(path) for path in sorted((clip / "frames").iterdir())],
            [read_mask(path) for path in sorted((clip / "masks").iterdir())],
        )
        for clip in sorted(folder.iterdir())
    }


def slow_motion(frames, truths, count=12):
    """The middle frame, drifting a pixel at a time with sensor noise: under 0.5% changes a frame."""
    rng, moved = np.random.default_rng(0), lambda pixels, n: np.roll(pixels, n, axis=1)[:, count:]
    frame, truth = frames[len(frames) // 2], truths[len(frames) // 2]
    noisy = [
        (moved(frame, n) + rng.normal(0, 3, moved(frame, n).shape)).clip(0, 255)
        for n in range(count)
    ]
    return [np.uint8(image) for image in noisy], [moved(truth, n) for n in range(count)]


def with_true_threshold(engines, frames, truths):
    """The paper's AFE-GDT, which needs the truth and so exists for evaluation alone."""
    ensemble = FramesEnsemble(engines, THRESHOLD)
    for place, frame in enumerate(frames):
        change = difference(255 * truths[place], 255 * truths[max(place - 1, 0)])
        ensemble.motion = lambda _, change=change: change
        yield ensemble.step(frame, frame.shape[:2], 0) > HALF


def methods(engines):
    def masker(models, name):
        return lambda frames, _: map(PeopleMasker(models, name).push, frames)

    def every_second(frames, truths):
        return [mask for mask in masker(engines, "all")(frames[::2], truths) for _ in range(2)][
            : len(frames)
        ]

    return {engine.card.name: masker([engine], "all") for engine in engines} | {
        "all": masker(engines, "all"),
        "all, every second frame": every_second,
        "nfe": masker(engines, "nfe"),
        "afe": masker(engines, "afe"),
        "afe, true threshold": lambda frames, truths: with_true_threshold(engines, frames, truths),
        "auto": masker(engines, "auto"),
    }


def host_milliseconds(engines, name, frames, size_wh):
    watch, frames = Stopwatch(), [cv2.resize(frame, size_wh) for frame in frames]
    masker, laps = PeopleMasker([TimedEngine(engine, watch) for engine in engines], name), []
    for frame in frames:
        start = time.perf_counter() - watch.seconds["engine"]
        masker.push(frame)
        laps.append(time.perf_counter() - watch.seconds["engine"] - start)
    return 1e3 * float(np.median(laps))


def main(folder: str, *models: str) -> None:
    clips, engines = read_clips(Path(folder)), [load_engine(model) for model in models]
    slow, rows = [slow_motion(*clip) for clip in clips.values()], []
    for name, method in methods([Remembering(engine) for engine in engines]).items():
        scores = [
            list(score_clip(zip(method(*clip), clip[1], strict=True)))
            for clip in [*clips.values(), *slow]
        ]
        real, still = (
            grouped([s for clip in part for s in clip])[-1]
            for part in (scores[: len(clips)], scores[len(clips) :])
        )
        each = [grouped(clip)[-1].mean_iou for clip in scores[: len(clips)]]
        rows.append((name, real.mean_iou, f"{real.flicker:.2f}", *each, still.mean_iou))
    print_table(["method", "mean IoU", "flicker", *clips, "slow motion"], rows)
    frames = next(iter(clips.values()))[0]
    for name in ("afe", "auto"):
        times = [
            host_milliseconds(engines, name, frames, size) for size in [(480, 480), (1920, 1080)]
        ]
        print(f"{name}: {times[0]:.2f} ms outside the model at 480x480, {times[1]:.2f} ms at 1080p")


if __name__ == "__main__":
    main(*sys.argv[1:])
