"""Reading and writing video files."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, Protocol

import av
import cv2
import numpy as np

from foveate.io.frame import Frame
from foveate.io.images import check_pixels
from foveate_engines.engine import Array
from foveate_engines.errors import FoveateError, first_line
from foveate_engines.files import replacing

_DEFAULT_RATE = Fraction(25)
_TICKS = 90_000
_BT601 = 6
_TURNS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


def upright(frame: av.VideoFrame) -> Array:
    """A decoded frame as RGB, turned as a player shows it."""
    image: Array = np.ascontiguousarray(frame.to_ndarray(format="rgb24"))
    quarters = round(frame.rotation / 90) % 4
    return cv2.rotate(image, _TURNS[quarters]) if quarters else image


@contextmanager
def opened_video(path: Path) -> Iterator[av.VideoStream]:
    """The picture stream of a file. Any failure to decode it in the block names the file."""
    try:
        # An absolute path keeps FFmpeg from taking "12:30.mp4" for a protocol.
        with av.open(str(path.absolute()), metadata_errors="replace") as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise FoveateError(f"{path} has no video that can be decoded.")
            stream = container.streams.video[0]
            check_pixels(stream.width, stream.height, path)
            yield stream
    except av.FFmpegError as error:
        raise FoveateError(f"{path} cannot be read as video: {error.strerror}") from error


def count_frames(path: Path) -> int:
    """What the header promises; 0 if it does not say or cannot be read."""
    try:
        with opened_video(path) as stream:
            return stream.frames
    except FoveateError:
        return 0


def read_video(path: Path, name: str | None = None, every_s: float = 0) -> Iterator[Frame]:
    """Frames at least `every_s` apart, upright, with times that always rise."""
    with opened_video(path) as stream:
        stream.thread_type = "AUTO"
        step = 1 / (stream.guessed_rate or _DEFAULT_RATE)
        number, time, packets, due = -1, -step, 0, -math.inf
        for packet in stream.container.demux(stream):  # type: ignore[attr-defined]
            packets += packet.size > 0
            for frame in packet.decode():
                stamp = None if frame.pts is None else frame.pts * (stream.time_base or step)
                time = stamp if stamp is not None and (stamp > time or number < 0) else time + step
                number += 1
                if time >= due:
                    due = time + every_s - step / 2 if every_s else due
                    yield Frame(upright(frame), name or path.name, number, time)
        # Trimmed and variable-rate files hold fewer packets than frames, but still last as long.
        promised = max((stream.duration or 0) * (stream.time_base or step), stream.frames * step)
        short = packets < stream.frames and time + 3 * step < promised * Fraction(9, 10)
        if number < 0 or short:
            raise FoveateError(
                f"{path} is cut short or damaged: it ends after {number + 1} frames."
            )


class WriteFrame(Protocol):
    def __call__(self, image: Array, time: Fraction) -> None: ...


@contextmanager
def video_writer(path: Path, sound_from: Path | None = None) -> Iterator[WriteFrame]:
    """Yield a function that adds an RGB or grey frame, at its time, to an H.264 file."""
    try:
        with replacing(path) as partial, ExitStack() as files:
            container = files.enter_context(av.open(str(partial.absolute()), "w", format="mp4"))
            stream = container.add_stream("libx264", options={"preset": "veryfast", "crf": "20"})
            assert isinstance(stream, av.VideoStream)
            stream.time_base = stream.codec_context.time_base = Fraction(1, _TICKS)
            stream.codec_context.colorspace = _BT601  # untagged, players would take HD for BT.709
            sound = _Sound(container, sound_from, files)

            def write(image: Array, time: Fraction) -> None:
                if not stream.codec_context.is_open:
                    stream.height, stream.width = image.shape[:2]
                    even = stream.height % 2 == stream.width % 2 == 0
                    stream.pix_fmt = "yuv420p" if even else "yuv444p"
                layout = "rgb24" if image.ndim == 3 else "gray"
                frame = av.VideoFrame.from_ndarray(image, format=layout)
                frame.pts, frame.time_base = round(time * _TICKS), Fraction(1, _TICKS)
                container.mux(stream.encode(frame))
                sound.copy_until(float(time))

            yield write
            container.mux(stream.encode(None))
            sound.copy_until(float("inf"))
    except av.FFmpegError as error:
        raise FoveateError(f"{path} cannot be written: {first_line(error)}") from error


class _Sound:
    """Carries a file's sound into an MP4: as it is if the codec fits, else as AAC."""

    def __init__(
        self, output: av.container.OutputContainer, source: Path | None, files: ExitStack
    ) -> None:
        self._output, self._time = output, float("-inf")
        self._packets: Iterator[Any] = iter(())
        if source is None:
            return
        container = files.enter_context(av.open(str(source.absolute()), metadata_errors="replace"))
        for track in container.streams.audio[:1]:
            if track.codec_context.name in ("aac", "ac3", "mp3", "mp3float", "opus"):
                self._packets = self._copied(
                    container, track, output.add_stream_from_template(track)
                )
            else:
                self._packets = self._encoded(container, track, output.add_stream("aac", 48000))

    @staticmethod
    def _copied(
        container: av.container.InputContainer, track: av.AudioStream, target: av.AudioStream
    ) -> Iterator[Any]:
        for packet in container.demux(track):
            if packet.dts is not None:
                packet.stream = target
                yield packet

    @staticmethod
    def _encoded(
        container: av.container.InputContainer, track: av.AudioStream, target: av.AudioStream
    ) -> Iterator[Any]:
        for frame in container.decode(track):
            yield from target.encode(frame)
        yield from target.encode(None)

    def copy_until(self, time: float) -> None:
        while self._time <= time and (packet := next(self._packets, None)) is not None:
            self._time = float((packet.dts or 0) * (packet.time_base or 0))
            self._output.mux(packet)
