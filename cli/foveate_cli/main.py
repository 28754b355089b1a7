"""The `foveate` command."""

import sys
from collections.abc import Callable

import typer

from foveate_cli import (
    bench,
    build,
    counts,
    demo,
    doctor,
    evaluate,
    export,
    models,
    people,
    refine,
    segment,
    site,
    survey,
    traffic,
    train,
    tune,
    verify,
)
from foveate_cli.console import logger, start_logging
from foveate_engines.errors import FoveateError, first_line

app = typer.Typer(
    help="Segment small things at the edge, with plugin-free ONNX and TensorRT.",
    add_completion=False,
    rich_markup_mode=None,  # rich takes longer to import than the help takes to print
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    segment.segment,
    survey.survey,
    people.people,
    site.site,
    traffic.traffic,
    counts.counts,
    evaluate.eval_,
    refine.refine,
    tune.tune,
    models.models,
    export.export,
    build.build,
    verify.verify,
    bench.bench,
    doctor.doctor,
    train.train,
]
for command in _COMMANDS:
    app.command(command.__name__.rstrip("_"))(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("foveate"))
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Show the version."
    ),
) -> None:
    """Holds the options that come before a command."""


def run(arguments: list[str]) -> int:
    """Run one command. 0: all done. 1: some of it failed. 2: wrong usage."""
    start_logging()
    try:
        return int(app(arguments or ["--help"], prog_name="foveate", standalone_mode=False) or 0)
    except typer.TyperException as error:
        logger.error(" ".join(error.format_message().split()))
        return 2
    except FoveateError as error:
        logger.error(str(error))
        return 2
    except OSError as error:
        logger.error(
            f"{error.filename}: {first_line(error)}" if error.filename else first_line(error)
        )
        return 1
    except MemoryError:
        logger.error("Out of memory. Try smaller inputs, or a smaller model.")
        return 1


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))
