"""The Segmenter: an engine, a planner, and the loop between them."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from foveate.instances import Instances
from foveate.pixels import check_image, size_of
from foveate.zoom.adaptive import Adaptive
from foveate.zoom.function_engine import FunctionEngine
from foveate.zoom.looks import HINT_SCORE
from foveate.zoom.planner import Grid, Off, Planner
from foveate.zoom.viewer import Viewer
from foveate_engines.card import Card
from foveate_engines.engine import Array, Backend, Engine
from foveate_engines.errors import FoveateError
from foveate_engines.load import load_engine

Zoom = Literal["adaptive", "clique", "grid", "off"]
Model = Engine | str | Path
Find = Callable[[Array], Instances]


class Segmentation(NamedTuple):
    """Instances, with the xyxy `windows` that the model was shown to find them.

    `crowded` says that a window held more objects than the model has slots, and that no closer
    look made up for it.
    """

    instances: Instances
    windows: Array
    crowded: bool


class Inspector(Protocol):
    """What a job needs of a segmenter. `lanes` is how many images it should be given at once."""

    @property
    def card(self) -> Card: ...

    @property
    def lanes(self) -> int: ...

    @property
    def fingerprint(self) -> str: ...

    def inspect(self, image: Array, planner: Planner | None = None) -> Segmentation: ...


class Segmenter:
    """Finds instances in RGB images, looking again where they are small.

    Args:
        model: an `.onnx` or `.engine` file, an embedded model's name, an `Engine`, or any function
            from one RGB image to `Instances`.
        zoom: a planner, or the name of one.
        windows: the most model calls after the first, for a planner given by name.
        upscaler: an `upscale` model, for windows that have to be enlarged, or "none". Only
            `clique` has one by default, the embedded FSRCNN.
        classes: the class names to keep; all by default.
        card: for a function, its class names and the size of image to give it; 640 by default.
    """

    lanes = 2  # one image is planned and merged while the engine has the other

    def __init__(
        self,
        model: Model | Find,
        *,
        zoom: Zoom | Planner = "adaptive",
        windows: int | None = None,
        upscaler: Model | None = None,
        min_score: float = 0.25,
        classes: Iterable[str] | None = None,
        backend: Backend = "auto",
        card: Card | None = None,
    ) -> None:
        if not 0 <= min_score <= 1:
            raise FoveateError(f"min_score: expected 0 to 1, got {min_score}")
        self.min_score = max(min_score, 1e-6)  # 0 marks an empty slot
        self.planner = planner_named(zoom, windows) if isinstance(zoom, str) else zoom
        self.engine = (
            as_engine(model, backend)
            if isinstance(model, Engine | str | Path)
            else FunctionEngine(model, card)
        )
        self.card = self.engine.card
        upscaler = upscaler or getattr(self.planner, "upscaler", "none")
        enlarger = None if upscaler == "none" else as_engine(upscaler, backend)
        self._viewer = Viewer(self.engine, enlarger, min(self.min_score, HINT_SCORE), classes)

    @property
    def fingerprint(self) -> str:
        """Text that changes if the weights, the score threshold or the classes do."""
        classes = None if self._viewer.wanted is None else self._viewer.wanted.nonzero()[0].tolist()
        return f"{getattr(self.engine, 'sha256', '')} {self.card} {self.min_score} {classes}"

    def segment(self, image: Array) -> Instances:
        """The instances in one uint8 RGB image `[H,W,3]`, best first."""
        return self.inspect(image).instances

    def inspect(self, image: Array, planner: Planner | None = None) -> Segmentation:
        """Like `segment`, with where the model looked. `planner` holds for this image alone."""
        check_image(image)
        planner = planner or self.planner
        looks = self._viewer.unseen(size_of(image))
        while len(windows := planner.plan(looks, self.min_score)):
            looks = self._viewer.look(image, windows, looks)
        found = planner.merge(looks, self.min_score)
        return Segmentation(found.best_first(), looks.windows, looks.crowded(self.min_score))


def as_engine(model: Model, backend: Backend) -> Engine:
    return load_engine(model, backend) if isinstance(model, str | Path) else model


def planner_named(name: Zoom, windows: int | None) -> Planner:
    if name == "clique":
        from foveate.zoom.clique import Clique  # networkx is slow to import

        return Clique(windows)
    if name == "off":
        return Off()
    if name not in ("adaptive", "grid"):
        raise FoveateError(f"zoom: expected adaptive, clique, grid or off, got '{name}'")
    return Adaptive(windows) if name == "adaptive" else Grid(windows)
