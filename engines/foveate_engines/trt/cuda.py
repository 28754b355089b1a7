"""The CUDA runtime. It uses the primary context, which torch, CuPy and pycuda can share."""

import ctypes
from importlib import import_module
from typing import Any

import numpy as np

from foveate_engines.engine import Array
from foveate_engines.errors import FoveateError


def runtime() -> Any:
    return import_module("cuda.bindings.runtime")


def call(function: str, *arguments: Any) -> Any:
    """Call a runtime function and return its result, or raise the name of its error."""
    status, *results = getattr(runtime(), function)(*arguments)
    if int(status):
        runtime().cudaGetLastError()
        raise FoveateError(f"CUDA failed in {function} with {status.name}. Run: foveate doctor")
    return results[0] if len(results) == 1 else results


def gpu_name() -> str | None:
    """The GPU in use, with its compute capability; None without a GPU, driver or cuda-bindings."""
    try:
        gpu = call("cudaGetDeviceProperties", call("cudaGetDevice"))
    except (FoveateError, ImportError, RuntimeError):
        return None
    return f"{gpu.name.partition(bytes(1))[0].decode()} (SM {gpu.major}{gpu.minor})"


def used_bytes() -> int:
    free, total = call("cudaMemGetInfo")
    return int(total - free)


def host_array(address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """A view of pinned memory."""
    memory = (ctypes.c_byte * (int(np.prod(shape)) * dtype.itemsize)).from_address(address)
    return np.ctypeslib.as_array(memory).view(dtype).reshape(shape)
