"""foveate eval"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from foveate_cli import options
from foveate_cli.console import logger, print_json, print_table


def eval_(
    found: Annotated[Path, Argument(exists=True, help="instances.json, or a folder of masks.")],
    truth: Annotated[Path, Argument(exists=True, help="COCO JSON, or a folder of masks.")],
    kind: Annotated[
        Literal["masks", "boxes"] | None, Option(help="By default masks, if both have them.")
    ] = None,
    ignore_classes: Annotated[
        bool, Option("--ignore-classes", help="Score all objects as one class.")
    ] = False,
    max_detections: Annotated[
        int | None, Option(min=1, help="Results scored in an image: 100, or more in crowds.")
    ] = None,
    plot: Annotated[Path | None, Option(help="Mask folders: plot IoU by frame difference.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Score results against labels."""
    if truth.is_dir():
        _score_masks(found, truth, plot, as_json)
        return
    from foveate.io.coco import read_coco
    from foveate.scoring.instances import average_precision

    results = read_coco(found / "instances.json" if found.is_dir() else found)
    ap = average_precision(
        results,
        read_coco(truth),
        kind=kind,
        ignore_classes=ignore_classes,
        max_detections=max_detections,
    )
    if ap.missing:
        logger.warning(
            f"{ap.missing} of {ap.images} labelled images have no result, and count as missed."
        )
    if as_json:
        print_json(ap)
    else:
        header = ["on", "AP", "AP50", "AP75", "small", "medium", "large", "images"]
        print_table(
            header, [(ap.kind, ap.ap, ap.ap50, ap.ap75, ap.small, ap.medium, ap.large, ap.images)]
        )


def _score_masks(found: Path, truth: Path, plot: Path | None, as_json: bool) -> None:
    from dataclasses import astuple

    from foveate.scoring.foreground import plot_groups, score_folders

    groups = score_folders(found, truth)
    if plot:
        plot_groups({found.name: groups}, plot)
    if as_json:
        print_json(groups)
    else:
        header = ["frame difference", "frames", "mean IoU", "deviation", "FNR", "FDR", "flicker"]
        print_table(header, map(astuple, groups))
