"""foveate segment"""

from typing import Annotated

from typer import Option

from foveate_cli import options
from foveate_cli.console import finish, progress_bar


def segment(
    inputs: options.Inputs,
    model: options.Model,
    output: options.OutputFolder,
    zoom: options.Zoom = "adaptive",
    windows: Annotated[int | None, Option(help="The most model calls after the first.")] = None,
    upscaler: Annotated[
        str | None,
        Option(help="A model that enlarges windows, or none. Default: fsrcnn for clique."),
    ] = None,
    min_score: options.MinScore = 0.25,
    classes: options.Classes = None,
    refine: options.Refine = "none",
    overlays: options.Overlays = True,
    reach: Annotated[
        float, Option("--clique-r", help="The neighbourhood, as a share of the frame.")
    ] = 0.3,
    repeats: Annotated[int, Option("--clique-p", help="Cliques that an object may be in.")] = 3,
    factor: Annotated[float, Option("--clique-z", help="The windows' zoom.")] = 2,
    backend: options.Backend = "auto",
    cluster: options.Cluster = None,
) -> None:
    """Find and outline objects in photos and video."""
    from foveate.jobs.segment import segment_files
    from foveate.zoom.segmenter import planner_named

    planner = planner_named(zoom, windows)
    if zoom == "clique":
        from foveate.zoom.clique import Clique

        planner = Clique(windows, reach, repeats, factor)
    chosen = {"zoom": planner, "min_score": min_score, "classes": options.names(classes)}
    refiner = options.refiner(refine)
    with (
        options.open_segmenter(model, backend, cluster, upscaler, **chosen) as segmenter,
        progress_bar("Segmenting") as progress,
    ):
        tally = segment_files(
            segmenter, inputs, output, overlays=overlays, refiner=refiner, progress=progress
        )
    finish(f"{tally.instances} instances in {tally.frames} images, in {output}", tally.failures)
