"""From what a user names to files, each with a name of its own, and on to frames."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from foveate.io.frame import Frame
from foveate.io.images import IMAGE_SUFFIXES, read_image
from foveate_engines.errors import FoveateError

VIDEO_SUFFIXES = {
    f".{suffix}"
    for suffix in [
        "3gp",
        "avi",
        "flv",
        "h264",
        "m2ts",
        "m4v",
        "mkv",
        "mov",
        "mp4",
        "mpeg",
        "mpg",
        "mts",
        "ts",
        "webm",
        "wmv",
    ]
}
# A folder with this file in it holds our own drawings, which are never input unless asked for.
_OUTPUT_MARK = ".foveate-output"


@dataclass(frozen=True)
class Source:
    """An input file. Its `name` is its path below the folder that was given."""

    path: Path
    name: str

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES

    def frames(self) -> Iterator[Frame]:
        if self.is_video:
            from foveate.io.video import read_video  # PyAV is slow to import

            yield from read_video(self.path, self.name)
        else:
            yield Frame(read_image(self.path), self.name)

    def count_frames(self) -> int:
        if not self.is_video:
            return 1
        from foveate.io.video import count_frames

        return count_frames(self.path)


def find_sources(inputs: Iterable[str | Path]) -> list[Source]:
    """The photos and videos in files and folders, of which there must be some."""
    paths = [Path(path) for path in inputs]
    sources = list_sources(paths)
    if not sources:
        raise FoveateError(f"There are no photos or videos in {', '.join(map(str, paths))}.")
    return sources


def list_sources(inputs: Iterable[Path]) -> list[Source]:
    """Each file once, folders in natural order. A missing file is kept, to fail in its turn."""
    names: dict[Path, tuple[Path, int]] = {}
    for given in inputs:
        for path in _files_in(given) if given.is_dir() else [given]:
            depth = len(path.relative_to(given).parts) or 1
            names.setdefault(Path(os.path.normpath(path.absolute())), (path, depth))
    depths = {full: depth for full, (_, depth) in names.items()}
    while True:
        named = {full: "/".join(full.parts[1:][-depth:]) for full, depth in depths.items()}
        uses = Counter(named.values())
        clashing = [f for f, name in named.items() if uses[name] > 1 and depths[f] < len(f.parts)]
        if not clashing:
            return [Source(names[full][0], _as_text(name)) for full, name in named.items()]
        for full in clashing:
            depths[full] += 1


def _as_text(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=lambda path: natural_order(path.name)):
        if path.name.startswith(".") or path.name in ("__MACOSX", "@eaDir"):
            continue
        if not path.is_dir():
            if path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
                yield path
        elif not (path / _OUTPUT_MARK).exists() and not _loops(path):
            yield from _files_in(path)


def _loops(folder: Path) -> bool:
    return folder.is_symlink() and any(map(folder.samefile, folder.absolute().parents))


def natural_order(name: str) -> list[str | int]:
    """A sort key by which frame2 comes before frame10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [*(int(part) if place % 2 else part for place, part in enumerate(parts))]


def claim_output_folder(folder: Path, sources: Iterable[Source]) -> None:
    """Make a folder for pictures that we write. It may hold no input."""
    real = folder.resolve()
    for source in sources:
        if source.path.resolve().is_relative_to(real):
            raise FoveateError(f"{source.path} is an input inside {folder}. Choose another -o.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _OUTPUT_MARK).touch()
