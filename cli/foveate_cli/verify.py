"""foveate verify"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from foveate_cli import options
from foveate_cli.console import print_json


def verify(
    model: options.ModelArgument,
    images: Annotated[Path | None, Option(exists=True, help="Photos with objects in them.")] = None,
    weights: Annotated[Path | None, Option(help="The source weights, if they have moved.")] = None,
    onnx: Annotated[
        Path | None, Option(help="An engine's ONNX file, if it is not beside it.")
    ] = None,
    backend: options.Backend = "auto",
    as_json: options.AsJson = False,
) -> None:
    """Compare source with ONNX, and ONNX with engine. Exit 1 if they differ."""
    from foveate_export.resolve import resolve_model
    from foveate_export.verify import verify_model

    comparisons = verify_model(
        resolve_model(model), images=images, weights=weights, onnx=onnx, backend=backend
    )
    if as_json:
        print_json(comparisons)
    else:
        print(*comparisons, sep="\n")
    raise Exit(any(comparison.verdict == "differs" for comparison in comparisons))
