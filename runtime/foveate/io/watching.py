"""Noticing files in folders that are still filling."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from foveate.io.sources import Source, list_sources

_POLL_S = 0.5
_SETTLE_S = 2.0


def watch(inputs: list[Path], stop: threading.Event) -> Iterator[list[Source]]:
    """At each poll, the files that have stopped changing since they were last given."""
    states: dict[Path, tuple[object, float]] = {}
    given: dict[Path, object] = {}
    while not stop.is_set():
        ready = []
        with suppress(OSError):  # a file or a card that went away in the middle of a poll
            for source in list_sources(filter(Path.exists, inputs)):
                # Telemetry may be copied after its video.
                files = [source.path.with_suffix(s) for s in (".SRT", ".srt") if source.is_video]
                stats = [path.stat() for path in [source.path, *filter(Path.exists, files)]]
                state = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
                if states.get(source.path, (None, 0))[0] != state:
                    states[source.path] = state, time.monotonic()
                elif (
                    time.monotonic() - states[source.path][1] >= _SETTLE_S
                    and given.get(source.path) != state
                ):
                    given[source.path] = state
                    ready.append(source)
        yield ready
        stop.wait(_POLL_S)
