"""Keeping decoding, the engine and writing busy at once, in bounded memory."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import repeat, takewhile
from typing import TypeVar

from foveate.io.frame import Frame
from foveate.io.sources import Source
from foveate_engines.errors import FoveateError

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[int, int], None]
"""Told how many frames are done, and how many are expected."""

logger = logging.getLogger("foveate")


@dataclass
class Tally:
    """How a job went. Each failure is one line that names its input."""

    frames: int = 0
    instances: int = 0
    failures: list[str] = field(default_factory=list)

    def fail(self, message: str) -> None:
        self.failures.append(message)
        logger.error(message)


def no_progress(done: int, total: int) -> None:
    """Report nothing."""


def ordered_map(
    work: Callable[[Item], Result], items: Iterable[Item], lanes: int = 1
) -> Iterator[Result]:
    """Like `map`, on threads, and never more than `lanes` items ahead of the consumer."""
    pool = ThreadPoolExecutor(lanes)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > lanes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def prefetched(items: Iterable[Item]) -> Iterator[Item]:
    """`items`, each made on another thread while the one before is in use."""
    source = (iter([item]) for item in items)
    boxed = ordered_map(lambda _: next(source, None), repeat(None))
    for box in takewhile(lambda box: box is not None, boxed):
        yield from box or ()


def frames_of(sources: Iterable[Source], tally: Tally) -> Iterator[tuple[Source, Frame]]:
    """Every frame that can be read. A file that fails is noted and the rest go on."""
    for source in sources:
        try:
            for frame in source.frames():
                yield source, frame
        except FoveateError as error:
            tally.fail(str(error))
