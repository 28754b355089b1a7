"""The last steps of every export: simplify, and check against the contract."""

import numpy as np
import onnx
import onnxslim

from foveate_engines.card import Card
from foveate_engines.engine import INPUT_NAME
from foveate_engines.errors import FoveateError, first_line
from foveate_engines.onnx_runtime import open_session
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


def declare_outputs(model: onnx.ModelProto, card: Card) -> None:
    """Write the outputs' shapes, which tracing leaves partly unknown, and check the batch is free."""
    del model.graph.value_info[:]
    if card.task == "upscale":
        shapes: list[tuple[int | str, ...]] = [("height_up", "width_up", 3)]
    else:
        try:
            session = open_session(model.SerializeToString())
            outputs = session.run(None, {INPUT_NAME: np.zeros((2, *card.size_hw, 3), np.uint8)})
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise FoveateError(
                f"The network does not run on a batch of 2: {first_line(error)}"
            ) from error
        if any(len(values) != 2 for values in outputs):
            raise FoveateError(
                "The network has a batch of 1 built in. Export it with a dynamic batch."
            )
        shapes = [values.shape[1:] for values in outputs]
    for value, shape in zip(model.graph.output, shapes, strict=True):
        kind = value.type.tensor_type.elem_type
        value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, kind, [BATCH, *shape]))
