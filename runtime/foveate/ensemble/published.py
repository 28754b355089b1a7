"""The paper's ensembles: every model on every frame, N frames, and adaptive frames."""

from collections import deque
from collections.abc import Sequence

from foveate.ensemble.members import difference, mean_of, predict
from foveate_engines.engine import Array, Engine

THRESHOLD = 0.0075  # where the paper's curves for NFE and a single model cross


class AllModels:
    def __init__(self, engines: Sequence[Engine]) -> None:
        self._engines = engines

    def step(self, image: Array, size_hw: tuple[int, int], time: float) -> Array:
        return mean_of([predict(engine, image, size_hw) for engine in self._engines])


class FramesEnsemble:
    """The models take turns, and the last output of each is averaged.

    With a `threshold` this is AFE, which gives the newest output alone while things move faster.
    """

    def __init__(self, engines: Sequence[Engine], threshold: float | None) -> None:
        self._engines, self._threshold = deque(engines), threshold
        self._outputs: deque[Array] = deque(maxlen=len(engines) + 1)

    def step(self, image: Array, size_hw: tuple[int, int], time: float) -> Array:
        self._outputs.append(predict(self._engines[0], image, size_hw))
        self._engines.rotate(-1)
        outputs = list(self._outputs)
        if (
            self._threshold is not None
            and len(outputs) > 1
            and self.motion(outputs) >= self._threshold
        ):
            return outputs[-1]
        return mean_of(outputs[-len(self._engines) :])

    def motion(self, outputs: list[Array]) -> float:
        """The difference a frame. Two models disagree even on a still scene, so once it can, it
        compares the newest output with the same model's last one.
        """
        return difference(outputs[0], outputs[-1]) / (len(outputs) - 1)
