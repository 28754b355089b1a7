"""What each network's module hands to the exporter."""

from dataclasses import dataclass

import onnx

from foveate_engines.card import Card

BOX_OUTPUTS = ("boxes", "scores", "labels")
INSTANCE_OUTPUTS = (*BOX_OUTPUTS, "masks")


@dataclass(frozen=True)
class Draft:
    """An FP32 graph on the model contract, and its card."""

    graph: onnx.ModelProto
    card: Card
