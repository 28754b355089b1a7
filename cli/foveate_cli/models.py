"""foveate models"""

from foveate_cli.console import print_table


def models() -> None:
    """List the networks, with their weights and licences."""
    from foveate_engines.card import read_card
    from foveate_engines.embedded import EMBEDDED
    from foveate_export.catalogue import CATALOGUE

    cards = {name: read_card(path) for name, path in EMBEDDED.items()}
    rows = [
        (name, card.task, "Trained for foveate", card.licence, "embedded")
        for name, card in cards.items()
    ]
    rows += [
        (
            name,
            e.task,
            e.summary,
            e.licence if e.download else "-",
            e.download.url if e.download else "your own",
        )
        for name, e in CATALOGUE.items()
    ]
    print_table(["name", "task", "network", "licence", "weights"], rows)
