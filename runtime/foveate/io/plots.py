"""Saving plots."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from foveate_engines.files import replacing


@contextmanager
def figure_file(path: Path, columns: int = 1) -> Iterator[Any]:
    """Yield a row of axes, and save them when the block ends."""
    figure = Figure(figsize=(1 + 4 * columns, 3.6), layout="constrained")
    row = figure.subplots(1, columns, squeeze=False)[0]
    for axes in row:
        axes.grid(alpha=0.3)
    yield row
    with replacing(path) as partial:
        figure.savefig(partial, dpi=110)
