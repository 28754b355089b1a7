"""Accuracy and time of foveate's planners, SAHI and supervision, on the same weights."""

import argparse
import itertools
import json
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from benchmarks import datasets, zoom_peers
from benchmarks.zoom_peers import MIN_SCORE, Contender
from foveate import Segmenter, load_engine
from foveate.io import rle
from foveate.io.coco import Dataset
from foveate.io.plots import figure_file
from foveate.profiling import Stopwatch, TimedEngine
from foveate.scoring.instances import average_precision
from foveate.zoom.video import VideoZoom

SIDES = {
    "highway": [256, 320, 512],
    "mosaics": [512, 640, 800],
    "aerial": [512, 640, 800],
    "large-mosaics": [512, 640, 800],
}
RIVAL_MARGIN = 0.5
LOW_SCORE = 0.05  # shows how much of a lead is owed to the threshold


@dataclass
class Row:
    dataset: str
    tool: str
    setting: str
    ap: float
    small: float | None
    large: float | None
    ms: float
    calls: float | None = None
    host_ms: float | None = None


def ours(engine, setting, min_score=MIN_SCORE, **options) -> Contender:
    segmenter = Segmenter(engine, classes=datasets.ROAD_USERS, min_score=min_score, **options)

    seconds = itertools.count(0, 3)

    def find(image):
        # Peers return pixel masks, so ours are rendered inside the timed part too.
        if isinstance(segmenter.planner, VideoZoom):
            segmenter.planner.advance(next(seconds))
        found = segmenter.segment(image)
        return found, [found.patch(index).hard() for index in range(len(found))]

    def annotate(result, size_hw):
        found, patches = result
        masks = [rle.encode(patch, size_hw) for patch in patches]
        return zip(found.boxes, found.scores, masks, strict=True)

    return Contender("foveate", setting, find, annotate)


def measure(contender: Contender, data: datasets.Dataset, engine: TimedEngine) -> Row:
    contender.find(np.zeros((700, 700, 3), np.uint8))
    engine.watch.seconds["engine"] = engine.calls = seconds = 0
    annotations = []
    for photo in sorted(data.truth["images"], key=lambda photo: photo["file_name"]):
        image = data.images[photo["file_name"]]
        start = time.perf_counter()
        result = contender.find(image)
        seconds += time.perf_counter() - start
        for box, score, mask in contender.annotate(result, image.shape[:2]):
            x0, y0, x1, y1 = map(float, box)
            found = {
                "bbox": [x0, y0, x1 - x0, y1 - y0],
                "score": float(score),
                "segmentation": mask,
            }
            annotations.append(found | {"image_id": photo["id"], "category_id": 1})
    found, truth = (
        msgspec.convert(entries, Dataset)
        for entries in (data.truth | {"annotations": annotations}, data.truth)
    )
    ap = average_precision(found, truth, kind=data.kind, ignore_classes=True)
    count = len(data.images)
    row = Row(
        data.name,
        contender.tool,
        contender.setting,
        ap.ap,
        ap.small,
        ap.large,
        1e3 * seconds / count,
    )
    if engine.calls:
        row.calls, row.host_ms = (
            engine.calls / count,
            1e3 * (seconds - engine.watch.seconds["engine"]) / count,
        )
    print(
        *(f"{v:.1f}" if isinstance(v, float) else v for v in asdict(row).values()),
        sep=" | ",
        flush=True,
    )
    return row


def side_by_side(contenders: list[Contender], data: datasets.Dataset) -> list[float]:
    """Mean milliseconds, taking turns on each image so that a busy moment hits all alike."""
    seconds = np.zeros(len(contenders))
    for image in data.images.values():
        for place, contender in enumerate(contenders):
            time.sleep(0.1)  # lets the threads of the one before stop spinning
            start = time.perf_counter()
            contender.find(image)
            seconds[place] += time.perf_counter() - start
    return (1e3 * seconds / len(data.images)).tolist()


def compare(data: datasets.Dataset, peers: list, eager_peers: dict, engine: TimedEngine) -> dict:
    tried = {}

    def run(contender):
        tried[contender] = measure(contender, data, engine)
        return tried[contender]

    for peer in peers:
        run(peer.plain)
        side = max(SIDES[data.name], key=lambda side: run(peer.sliced(side, peer.merges[0])).ap)
        for merge in peer.merges[1:]:
            run(peer.sliced(side, merge))
    best = max(row.ap for row in tried.values())
    rival = min((c for c in tried if tried[c].ap >= best - RIVAL_MARGIN), key=lambda c: tried[c].ms)

    run(ours(engine, "off", zoom="off"))
    run(ours(engine, "clique", zoom="clique"))
    default = ours(engine, "adaptive")
    run(default)
    for windows in range(1, 17):
        equal = ours(engine, f"adaptive, --windows {windows}", windows=windows)
        if run(equal).ap >= tried[rival].ap:
            break
    side, merge = rival.setting.split(maxsplit=1)
    low = eager_peers[rival.tool].sliced(int(side), merge)
    run(replace(low, setting=f"{low.setting}, scores from {LOW_SCORE}"))
    run(ours(engine, f"adaptive, scores from {LOW_SCORE}", LOW_SCORE))
    if data.name == "highway":
        run(ours(engine, "video zoom", zoom=VideoZoom(2)))
    finalists = {"rival": rival, "default": default, "equal": equal}
    times = side_by_side(list(finalists.values()), data)
    verdict = {
        role: asdict(tried[contender]) | {"ms": ms}
        for (role, contender), ms in zip(finalists.items(), times, strict=True)
    }
    print(json.dumps(verdict), flush=True)
    return {"rows": [asdict(row) for row in tried.values()], "side_by_side": verdict}


def plot(results: dict, path: Path) -> None:
    with figure_file(path, columns=len(results)) as row:
        for axes, (name, result) in zip(row, results.items(), strict=True):
            rows = sorted(
                (r for r in result["rows"] if "scores" not in r["setting"]), key=lambda r: r["ms"]
            )
            for label, style, prefixes in [
                ("foveate adaptive", "o-", ("foveate off", "foveate adaptive")),
                ("foveate clique", "*", ("foveate clique",)),
                ("supervision", "s", ("supervision",)),
                ("SAHI", "^", ("SAHI",)),
            ]:
                shown = [r for r in rows if f"{r['tool']} {r['setting']}".startswith(prefixes)]
                axes.plot([r["ms"] for r in shown], [r["ap"] for r in shown], style, label=label)
            axes.set(title=name, xlabel="milliseconds a frame", ylabel="AP", xlim=0)
        row[0].legend()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds highway, aerial and coco")
    parser.add_argument("weights", type=Path, help="Ultralytics' ONNX file, for the peers")
    parser.add_argument("model", type=Path, help="the same file after foveate export")
    parser.add_argument("--sets", nargs="+", choices=list(SIDES), default=list(SIDES)[:3])
    parser.add_argument("-o", "--output", type=Path, default=Path("out/zoom.json"))
    args = parser.parse_args()
    peers = [zoom_peers.sahi(args.weights), zoom_peers.supervision(args.weights)]
    eager_peers = {
        "SAHI": zoom_peers.sahi(args.weights, LOW_SCORE),
        "supervision": zoom_peers.supervision(args.weights, LOW_SCORE),
    }
    engine = TimedEngine(load_engine(args.model, "cpu"), Stopwatch())
    results = {
        name: compare(datasets.load(args.data, name), peers, eager_peers, engine)
        for name in args.sets
    }
    args.output.parent.mkdir(parents=True, exist_ok=True)
    args.output.write_text(json.dumps(results, indent=1))
    plot(results, args.output.with_suffix(".png"))


if __name__ == "__main__":
    main()
