"""What the unit keeps only on request: MOTChallenge tracks and an annotated video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from foveate.io.drawing import colour_of, draw_caption
from foveate.io.video import video_writer
from foveate.traffic.site import Camera
from foveate.traffic.watcher import Watched
from foveate_engines.engine import Array
from foveate_engines.files import replacing

Export = Callable[[int, float, Array, Watched], None]
"""Takes a frame's number from 0, its time, its pixels and what was seen in it."""


def _shown(watched: Watched) -> Iterator[tuple[int, list[float]]]:
    tracks = watched.tracks
    visible = tracks.seen & tracks.confirmed
    return zip(tracks.ids[visible].tolist(), tracks.boxes[visible].tolist(), strict=True)


@contextmanager
def mot_export(path: Path) -> Iterator[Export]:
    with replacing(path) as partial, partial.open("w") as file:

        def write(number: int, time: float, image: Array, watched: Watched) -> None:
            # MOTChallenge counts frames and pixels from 1.
            file.writelines(
                f"{number + 1},{track},{x0 + 1:.2f},{y0 + 1:.2f},{x1 - x0:.2f},{y1 - y0:.2f},1,-1,-1,-1\n"
                for track, (x0, y0, x1, y1) in _shown(watched)
            )

        yield write


@contextmanager
def video_export(path: Path, camera: Camera) -> Iterator[Export]:
    counts = dict.fromkeys((line.name for line in camera.line), 0)
    starts: list[float] = []
    with video_writer(path) as add:

        def write(number: int, time: float, image: Array, watched: Watched) -> None:
            starts[:] = starts or [time]
            canvas, scale = (
                image.copy(),
                np.array(image.shape[1::-1]) / (camera.size or image.shape[1::-1]),
            )
            for crossing in watched.crossings:
                counts[crossing.line.name] += 1
            for track, box in _shown(watched):
                x0, y0, x1, y1 = map(round, box)
                cv2.rectangle(canvas, (x0, y0), (x1, y1), colour_of(track))
                draw_caption(canvas, str(track), (x0, y0), colour_of(track))
            for line in camera.line:
                start, end = (
                    np.rint(scale * point).astype(int).tolist() for point in (line.start, line.end)
                )
                cv2.line(canvas, start, end, (255, 255, 0), 2)
                draw_caption(canvas, f"{line.name}: {counts[line.name]}", start, (255, 255, 0))
            add(canvas, Fraction(time - starts[0]))

        yield write
