"""Settings files."""

from pathlib import Path
from typing import TypeVar

import msgspec

from foveate.io.text import read_text
from foveate_engines.errors import FoveateError

Struct = TypeVar("Struct", bound=msgspec.Struct)
_MAX_BYTES = 2**20


def read_toml(path: Path, kind: type[Struct]) -> Struct:
    """Read a file as `kind`, naming any key or value that is wrong."""
    try:
        return msgspec.toml.decode(read_text(path, _MAX_BYTES), type=kind, strict=False)
    except msgspec.ValidationError as error:
        cause = (
            str(error).replace("`$.", "`").replace("Object contains ", "").replace("Object ", "")
        )
        raise FoveateError(f"{path}: {cause}") from error
    except msgspec.DecodeError as error:
        hint = (
            " Write a Windows path in 'single quotes'."
            if "\\" in str(error) or "hex" in str(error)
            else ""
        )
        raise FoveateError(f"{path} is not TOML: {error}.{hint}") from error
