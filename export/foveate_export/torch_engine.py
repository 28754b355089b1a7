"""Source networks behind the Engine protocol, to validate in training and to verify exports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from foveate_engines.card import Card
from foveate_engines.engine import Array, Outputs, joined

Detect = Callable[[Tensor], Sequence[Mapping[str, Tensor]]]


@dataclass(frozen=True)
class TorchEngine:
    """`detect` maps uint8 `[B,H,W,3]` to each image's outputs, which may differ in length."""

    card: Card
    detect: Detect
    slots: int = 0
    device: str = "cpu"
    backend: str = "torch"

    def run(self, images: Array) -> Outputs:
        with torch.no_grad():
            results = [
                self.detect(torch.tensor(image[None]).to(self.device))[0] for image in images
            ]
        return joined([{n: self._padded(v)[None] for n, v in found.items()} for found in results])

    def _padded(self, values: Tensor) -> Array:
        array = values.cpu().numpy()
        return np.pad(array, [(0, max(self.slots - len(array), 0)), *[(0, 0)] * (array.ndim - 1)])
