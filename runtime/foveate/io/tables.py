"""Writing CSV that a spreadsheet opens as data."""

import csv
from collections.abc import Iterable, Sequence
from typing import IO


def write_csv(file: IO[str], header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(_as_text, row) for row in rows)


def _as_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    if isinstance(cell, bool):
        return str(cell).lower()
    return (
        f"'{cell}"
        if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r"))
        else cell
    )
