"""INT8 as symmetric Q/DQ pairs, which TensorRT builds with no calibrator."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnxruntime import quantization

from foveate_engines.engine import INPUT_NAME, Array, Outputs
from foveate_engines.errors import FoveateError
from foveate_export.graph.half import learned_layers

_FIRST_LAYERS = 3
_HEAD_LAYERS = 3


class _Feed:
    def __init__(self, images: Iterable[Array]) -> None:
        self._batches = ({INPUT_NAME: image[None]} for image in images)

    def get_next(self) -> Outputs | None:
        return next(self._batches, None)


def robust_convolutions(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The convolutions that INT8 does little harm.

    Small objects suffer first in the layers next to the pixels, in the heads next to the outputs,
    and in depthwise layers, whose channels differ most in range.
    """
    layers = learned_layers(graph)
    learned = {node.output[0] for node in layers}
    before: dict[str, int] = defaultdict(int)
    for node in graph.node:
        depth = max(map(before.__getitem__, node.input), default=0) + (node.output[0] in learned)
        before.update(dict.fromkeys(node.output, depth))
    after = {value.name: 0 for value in graph.output}
    for node in reversed(graph.node):
        if reached := [after[name] for name in node.output if name in after]:
            height = min(reached) + (node.output[0] in learned)
            if node.op_type != "Shape":
                after |= {name: min(after.get(name, height), height) for name in node.input}
    return [
        node
        for node in layers
        if node.op_type == "Conv"
        and before[node.output[0]] > _FIRST_LAYERS
        and after.get(node.output[0], 0) >= _HEAD_LAYERS
        and all(attribute.i == 1 for attribute in node.attribute if attribute.name == "group")
    ]


def to_int8(model: onnx.ModelProto, images: Iterable[Array]) -> onnx.ModelProto:
    """Calibrate on model inputs `[H,W,3]`."""
    for place, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{place}"
    chosen = [node.name for node in robust_convolutions(model.graph)]
    if not chosen:
        raise FoveateError("This network has no layer that is safe in INT8. Use --precision fp16.")
    logging.disable(logging.WARNING)  # the quantiser advises steps that are already done
    try:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "int8.onnx"
            quantization.quantize_static(
                model,
                output,
                _Feed(images),
                quant_format=quantization.QuantFormat.QDQ,
                op_types_to_quantize=["Conv"],
                nodes_to_quantize=chosen,
                per_channel=True,
                activation_type=quantization.QuantType.QInt8,
                weight_type=quantization.QuantType.QInt8,
                calibration_providers=["CPUExecutionProvider"],
                # TensorRT takes no zero point and no integer bias.
                extra_options={
                    "ActivationSymmetric": True,
                    "WeightSymmetric": True,
                    "QuantizeBias": False,
                    "OpTypesToExcludeOutputQuantization": ["Conv"],
                },
            )
            return onnx.load(output)
    finally:
        logging.disable(logging.NOTSET)
