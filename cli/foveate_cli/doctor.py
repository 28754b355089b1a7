"""foveate doctor"""

from foveate_cli import options
from foveate_cli.console import print_json, print_table


def doctor(as_json: options.AsJson = False) -> None:
    """Show versions, the GPU, and what to install."""
    from foveate_engines.doctor import diagnose

    diagnosis = diagnose()
    if as_json:
        print_json(diagnosis)
    else:
        print_table(["what", "found"], diagnosis.found.items())
        print("", *diagnosis.advice, sep="\n")
