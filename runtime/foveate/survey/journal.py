"""The survey's memory: one line of JSON for each photo, on disk before the next is begun."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

import msgspec
from filelock import FileLock, Timeout
from msgspec.structs import replace

from foveate.survey.records import SurveyedPhoto
from foveate_engines.errors import FoveateError


class _Line(msgspec.Struct):
    key: str
    photo: SurveyedPhoto
    format_version: Literal[1] = 1


class Journal:
    """Results by key. Only their places in the file stay in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._places, end = file, {}, 0
        self._decode = msgspec.json.Decoder(_Line).decode
        file.seek(0)
        for line in file:
            try:
                if line.endswith(b"\n"):
                    self._places[self._decode(line).key] = end, len(line)
            except (msgspec.DecodeError, UnicodeDecodeError):
                pass  # a line that a power cut damaged: its photo is surveyed again
            end += len(line) * line.endswith(b"\n")
        file.truncate(end)

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def __len__(self) -> int:
        return len(self._places)

    def add(self, key: str, photo: SurveyedPhoto) -> None:
        line, start = (
            msgspec.json.encode(_Line(key, photo)) + b"\n",
            self._file.seek(0, os.SEEK_END),
        )
        self._file.write(line)
        self._file.flush()
        os.fsync(self._file.fileno())
        self._places[key] = start, len(line)

    def read(self, key: str, *, thumbnails: bool = True) -> SurveyedPhoto:
        start, length = self._places[key]
        self._file.seek(start)
        photo: SurveyedPhoto = self._decode(self._file.read(length)).photo
        if thumbnails:
            return photo
        return replace(photo, sightings=[replace(s, thumbnail=b"") for s in photo.sightings])


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path.parent / "lock", timeout=0).acquire()
    except Timeout as error:
        raise FoveateError(f"Another survey is writing to {path.parent}.") from error
    with lock, path.open("a+b") as file:
        yield Journal(file)
