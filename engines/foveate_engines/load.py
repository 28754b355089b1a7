"""Choosing a backend for a model file."""

from pathlib import Path

from foveate_engines.engine import Backend, Engine
from foveate_engines.errors import FoveateError
from foveate_engines.onnx_runtime import OnnxEngine, has_cuda


def load_engine(model: str | Path, backend: Backend = "auto") -> Engine:
    """Load an exported `.onnx` file."""
    path = Path(model)
    if not path.is_file():
        raise FoveateError(f"{path}: no such model file. Make one with: foveate export")
    return OnnxEngine(path, cuda=backend == "cuda" or (backend == "auto" and has_cuda()))
