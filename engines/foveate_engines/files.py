"""Writing files so that nothing is lost."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from foveate_engines.errors import FoveateError, first_line

_SAMPLED_BYTES = 2**17


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def check_output(output: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an output file that is a folder or one of the inputs, before any work is done."""
    if output.is_dir():
        raise FoveateError(f"{output} is a folder. Give the name of a file to write.")
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise FoveateError(f"{output} is also an input. Write to another name.")


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def sampled_digest(path: Path) -> str:
    """Enough of a large file to tell it from another, and unchanged by copying it."""
    try:
        with path.open("rb") as file:
            head, size = file.read(_SAMPLED_BYTES), file.seek(0, os.SEEK_END)
            file.seek(max(size - _SAMPLED_BYTES, 0))
            return f"{size} {hashlib.sha256(head + file.read()).hexdigest()}"
    except OSError as error:
        raise FoveateError(f"{path} cannot be read: {first_line(error)}") from error


def cache_folder() -> Path:
    """Where downloads, exports and engines are kept between runs."""
    if chosen := os.environ.get("FOVEATE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "foveate"
