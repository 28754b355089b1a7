"""The constants of a frozen TensorFlow graph, without TensorFlow."""

from pathlib import Path

import numpy as np

from foveate_engines.engine import Array
from foveate_engines.errors import FoveateError
from foveate_engines.protobuf import fields_of

# Field numbers in GraphDef, NodeDef, AttrValue, TensorProto and TensorShapeProto.
_NODE = 1
_NAME, _OPERATION, _ATTRIBUTE = 1, 2, 5
_TENSOR = 8
_DTYPE, _SHAPE, _CONTENT, _FLOATS = 1, 2, 4, 5
_DIMENSION = 2
_FLOAT32 = 1


def read_constants(path: Path) -> dict[str, Array]:
    """Every float32 constant in a `.pb` file, by name."""
    constants = {}
    try:
        for node in map(fields_of, fields_of(path.read_bytes())[_NODE]):
            if node[_OPERATION] != [b"Const"]:
                continue
            attributes = {entry[1][0]: entry[2][0] for entry in map(fields_of, node[_ATTRIBUTE])}
            tensor = fields_of(fields_of(attributes[b"value"])[_TENSOR][0])
            if tensor[_DTYPE] == [_FLOAT32]:
                shape = [fields_of(dim)[1][0] for dim in fields_of(tensor[_SHAPE][0])[_DIMENSION]]
                values = np.frombuffer(b"".join(tensor[_CONTENT] + tensor[_FLOATS]), "<f4")
                constants[node[_NAME][0].decode()] = values.reshape(shape).copy()
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise FoveateError(f"{path} is not a frozen TensorFlow graph, or is damaged.") from error
    return constants
