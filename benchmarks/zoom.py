"""Accuracy and time of foveate's planners, SAHI and supervision, on the same weights."""

import argparse
import json
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec
import numpy as np

from benchmarks import datasets, zoom_peers
from benchmarks.zoom_peers import MIN_SCORE, Contender
from foveate import Segmenter, load_engine
from foveate.io import rle
from foveate.io.coco import Dataset
from foveate.scoring.instances import average_precision

SIDES = {"highway": [256, 320, 512], "mosaics": [512, 640, 800], "aerial": [512, 640, 800]}
RIVAL_MARGIN = 0.5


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


class TimedEngine:
    def __init__(self, engine):
        self.engine, self.card, self.backend = engine, engine.card, engine.backend
        self.seconds = self.calls = 0

    def run(self, images):
        start = time.perf_counter()
        outputs = self.engine.run(images)
        self.seconds += time.perf_counter() - start
        self.calls += len(images)
        return outputs


def ours(engine, setting, **options) -> Contender:
    segmenter = Segmenter(engine, classes=datasets.ROAD_USERS, min_score=MIN_SCORE, **options)

    def find(image):
        # Peers return pixel masks, so ours are rendered inside the timed part too.
        found = segmenter.segment(image)
        return found, [found.patch(index).hard() for index in range(len(found))]

    def annotate(result, size_hw):
        found, patches = result
        masks = [rle.encode(patch, size_hw) for patch in patches]
        return zip(found.boxes, found.scores, masks, strict=True)

    return Contender("foveate", setting, find, annotate)


def measure(contender: Contender, data: datasets.Dataset, engine: TimedEngine) -> Row:
    contender.find(next(iter(data.images.values())))
    engine.seconds = engine.calls = seconds = 0
    annotations = []
    for photo in data.truth["images"]:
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
        row.calls, row.host_ms = engine.calls / count, 1e3 * (seconds - engine.seconds) / count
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


def compare(data: datasets.Dataset, peers: list, engine: TimedEngine, upscaler) -> dict:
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
    run(ours(engine, "clique", zoom="clique", upscaler=upscaler))
    default = ours(engine, "adaptive")
    run(default)
    for windows in range(1, 9):
        equal = ours(engine, f"adaptive, --windows {windows}", windows=windows)
        if run(equal).ap >= tried[rival].ap:
            break
    finalists = {"rival": rival, "default": default, "equal": equal}
    times = side_by_side(list(finalists.values()), data)
    verdict = {
        role: asdict(tried[contender]) | {"ms": ms}
        for (role, contender), ms in zip(finalists.items(), times, strict=True)
    }
    print(json.dumps(verdict), flush=True)
    return {"rows": [asdict(row) for row in tried.values()], "side_by_side": verdict}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds highway, aerial and coco")
    parser.add_argument("weights", type=Path, help="Ultralytics' ONNX file, for the peers")
    parser.add_argument("model", type=Path, help="the same file after foveate export")
    parser.add_argument("--upscaler", help="FSRCNN, for the clique planner")
    parser.add_argument("--sets", nargs="+", default=list(SIDES))
    parser.add_argument("-o", "--output", type=Path, default=Path("out/zoom.json"))
    args = parser.parse_args()
    peers = [zoom_peers.sahi(args.weights), zoom_peers.supervision(args.weights)]
    engine = TimedEngine(load_engine(args.model, "cpu"))
    results = {
        name: compare(datasets.load(args.data, name), peers, engine, args.upscaler)
        for name in args.sets
    }
    args.output.parent.mkdir(parents=True, exist_ok=True)
    args.output.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
