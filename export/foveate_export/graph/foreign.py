"""Taking in an ONNX graph that another tool wrote."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import onnxslim
import torch
from onnx import compose, helper, numpy_helper
from torch import Tensor, nn

from foveate_engines.card import METADATA_KEY
from foveate_engines.errors import FoveateError, first_line
from foveate_engines.onnx_runtime import open_session
from foveate_export.graph.opsets import at_our_opset
from foveate_export.graph.tracing import BATCH, OPSET, trace, trace_images


def load_onnx(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf")
        onnx.checker.check_model(model)
    except OSError:
        raise
    except Exception as error:  # protobuf's and the checker's share no base class
        raise FoveateError(f"{path} is not a valid ONNX file: {first_line(error)}") from error
    return model


def load_source(path: Path) -> onnx.ModelProto:
    """A graph that can be wrapped: it takes one float32 image, and is not wrapped yet."""
    model = load_onnx(path)
    if any(entry.key == METADATA_KEY for entry in model.metadata_props):
        raise FoveateError(f"{path} is already exported. Pass it to --model as it is.")
    inputs = graph_inputs(model)
    shapes = [shape_of(value) for value in inputs]
    if [len(shape) for shape in shapes] != [4] or inputs[
        0
    ].type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        raise FoveateError(
            f"{path} does not take one float32 image. Export it at full precision, and choose "
            "--precision here."
        )
    if shapes[0][0] > 1:
        raise FoveateError(
            f"{path} has a fixed batch of {shapes[0][0]}. Export it with a batch of 1."
        )
    return model


def runner(path: Path) -> Callable[[Tensor], list[Tensor]]:
    """The file as it is, under ONNX Runtime, which loads it at the first call."""
    session = cache(partial(open_session, path))

    def run(pixels: Tensor) -> list[Tensor]:
        try:
            feed = {session().get_inputs()[0].name: pixels.contiguous().numpy()}
            return [torch.from_numpy(values) for values in session().run(None, feed)]
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise FoveateError(f"{path} does not run: {first_line(error)}") from error

    return run


def shape_of(value: onnx.ValueInfoProto) -> list[int]:
    """A tensor's sizes, with 0 for one that is not fixed."""
    return [max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim]


def graph_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def frozen(model: onnx.ModelProto, input_shape: Sequence[int], origin: Path) -> onnx.ModelProto:
    """The graph at our opset for one input shape, with every shape computed."""
    name = graph_inputs(model)[0].name
    model = onnxslim.slim(model, input_shapes=[f"{name}:{','.join(map(str, input_shape))}"])
    try:
        model = at_our_opset(model)
    except ValueError as error:
        raise FoveateError(
            f"{origin} does not convert to opset {OPSET} ({first_line(error)}). "
            f"Export it from its framework with opset={OPSET}."
        ) from error
    return onnx.shape_inference.infer_shapes(model, data_prop=True)


def free_batch(model: onnx.ModelProto) -> None:
    """Let a graph that was frozen at a batch of 1 take any batch."""
    graph = model.graph
    shapes = {value.name: shape_of(value) for value in [*graph.value_info, *graph.output]}
    nodes = []
    for node in graph.node:
        result = node.output[0]
        if node.op_type == "Reshape":
            node.input[1] = _constant(graph, f"{result}/shape", [-1, *shapes[result][1:]])
        elif node.op_type == "Resize" and len(node.input) == 4 and node.input[3]:
            rest = _constant(graph, f"{result}/rest", shapes[result][1:])
            node.input[3] = f"{result}/sizes"
            nodes += [
                helper.make_node("Shape", [node.input[0]], [f"{result}/batch"], end=1),
                helper.make_node("Concat", [f"{result}/batch", rest], [node.input[3]], axis=0),
            ]
        nodes.append(node)
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
    for value in [*graph_inputs(model), *graph.output]:
        value.type.tensor_type.shape.dim[0].dim_param = BATCH


def _constant(graph: onnx.GraphProto, name: str, values: list[int]) -> str:
    graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name))
    return name


def between(
    before: nn.Module,
    network: onnx.ModelProto,
    after: nn.Module,
    size_hw: tuple[int, int],
    outputs: Sequence[str],
) -> onnx.ModelProto:
    """One graph in which `before` feeds a frozen network, and its outputs feed `after`."""
    network = compose.add_prefix(network, "network/")
    del network.metadata_props[:]
    examples = {
        f"raw{place}": torch.zeros(shape_of(value))
        for place, value in enumerate(network.graph.output)
    }
    links = [(value.name, raw) for value, raw in zip(network.graph.output, examples, strict=True)]
    free_batch(network)
    head = trace_images(before, size_hw, ["pixels"])
    head = compose.add_prefix(head, "before/", rename_inputs=False)
    tail = trace(after, examples, outputs)
    used = {value.name for value in tail.graph.input}
    fed = compose.merge_models(head, network, [("before/pixels", graph_inputs(network)[0].name)])
    return compose.merge_models(
        fed, tail, [link for link in links if link[1] in used], outputs=list(outputs)
    )
