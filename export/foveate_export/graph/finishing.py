"""The last steps of every export: simplify, check against the contract, attach the card."""

import msgspec
import onnx
import onnxslim

from foveate_engines.card import METADATA_KEY, Card
from foveate_engines.errors import FoveateError
from foveate_export.graph.tracing import BATCH, IR_VERSION

_NOT_STATIC = {"If", "Loop", "Scan", "NonZero", "NonMaxSuppression", "RoiAlign", "DeformConv"}


def simplified(model: onnx.ModelProto) -> onnx.ModelProto:
    barred = {
        node.op_type for node in model.graph.node if node.domain or node.op_type in _NOT_STATIC
    }
    if barred:
        raise FoveateError(
            f"The network uses {', '.join(sorted(barred))}, which TensorRT cannot build with "
            "fixed shapes and no plugin. Export it without its post-processing."
        )
    slim: onnx.ModelProto = onnxslim.slim(model)
    slim.ir_version = IR_VERSION
    return slim


def declare_outputs(model: onnx.ModelProto, shapes: dict[str, tuple[int | str, ...]]) -> None:
    """Write each output's shape after the batch, which tracing leaves partly unknown."""
    for value in model.graph.output:
        kind = value.type.tensor_type.elem_type
        value.CopyFrom(
            onnx.helper.make_tensor_value_info(value.name, kind, [BATCH, *shapes[value.name]])
        )


def attach_card(model: onnx.ModelProto, card: Card) -> None:
    model.producer_name, model.producer_version = "foveate", ""
    onnx.helper.set_model_props(model, {METADATA_KEY: msgspec.json.encode(card).decode()})
