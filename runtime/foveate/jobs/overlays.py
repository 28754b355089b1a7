"""Writing one drawn picture or video for each input."""

import hashlib
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

from foveate.io.frame import Frame
from foveate.io.images import write_image
from foveate.io.sources import Source, claim_output_folder
from foveate_engines.engine import Array

if TYPE_CHECKING:
    from foveate.io.video import WriteFrame

_MAX_NAME_BYTES = 255


def output_path(folder: Path, name: str, suffix: str) -> Path:
    """`a.jpg` stays `a.jpg`, and `a.png` becomes `a.png.jpg`, so that the two cannot collide."""
    path = folder / name
    if path.suffix == suffix and not Path(path.stem).suffix:
        return path
    if len((path.name + suffix).encode()) > _MAX_NAME_BYTES:
        return path.with_name(hashlib.sha256(path.name.encode()).hexdigest() + suffix)
    return path.with_name(path.name + suffix)


class Overlays:
    """Takes pictures in the order of their sources."""

    def __init__(self, folder: Path, sources: list[Source]) -> None:
        claim_output_folder(folder, sources)
        self._folder, self._open = folder, ExitStack()
        self._video: tuple[Source, WriteFrame] | None = None

    def add(self, source: Source, frame: Frame, picture: Array) -> None:
        if not source.is_video:
            write_image(output_path(self._folder, source.name, ".jpg"), picture)
            return
        if self._video is None or self._video[0] != source:
            from foveate.io.video import video_writer

            self._open.close()
            path = output_path(self._folder, source.name, ".mp4")
            self._video = source, self._open.enter_context(video_writer(path))
        self._video[1](picture, frame.time)

    def __enter__(self) -> "Overlays":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._open.__exit__(kind, error, trace)
