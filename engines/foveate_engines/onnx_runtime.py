"""Engines on ONNX Runtime, for the CPU and for CUDA."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from foveate_engines.card import read_card
from foveate_engines.engine import INPUT_NAME, Array, Outputs, check_batch, checked_outputs, joined
from foveate_engines.errors import FoveateError, first_line

_CUDA = "CUDAExecutionProvider"
_CUDA_BATCH = 8
_CPU_LANES = 2


def has_cuda() -> bool:
    return _CUDA in onnxruntime.get_available_providers()


def open_session(model: Path | bytes, *, cuda: bool = False) -> Any:
    """Open any ONNX model, quietly."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Spinning threads would take the cores that decoding, writing and the other lane need.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if hasattr(os, "sched_getaffinity"):
        # ONNX Runtime counts the machine's cores, not those that this process may use.
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(
        model, options, providers=[_CUDA if cuda else "CPUExecutionProvider"]
    )
    session.disable_fallback()
    return session


class OnnxEngine:
    """Runs an exported ONNX file."""

    def __init__(self, path: Path, *, cuda: bool = False) -> None:
        self.card = read_card(path)
        self.backend = "cuda" if cuda else "cpu"
        if cuda and not has_cuda():
            raise FoveateError(
                "The cuda backend needs onnxruntime-gpu in place of onnxruntime. Run: foveate doctor"
            )
        try:
            self._session = open_session(path, cuda=cuda)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise FoveateError(f"{path} does not load: {first_line(error)}") from error
        if cuda and _CUDA not in self._session.get_providers():
            raise FoveateError(
                "ONNX Runtime could not start CUDA. Run foveate doctor, or pass --backend cpu."
            )
        self._names = [output.name for output in self._session.get_outputs()]
        # On a CPU one image stays in cache where a batch does not, and a second image in flight
        # fills the cores that the first leaves idle.
        self._step = _CUDA_BATCH if cuda else 1
        self._lanes = ThreadPoolExecutor(1 if cuda else _CPU_LANES)

    def run(self, images: Array) -> Outputs:
        check_batch(images.shape, images.dtype, self.card)
        parts = [images[start : start + self._step] for start in range(0, len(images), self._step)]
        return joined(list(self._lanes.map(self._run_part, parts)))

    def _run_part(self, images: Array) -> Outputs:
        try:
            values = self._session.run(None, {INPUT_NAME: np.ascontiguousarray(images)})
        except Exception as error:
            raise FoveateError(
                f"{self.card.name} failed on {self.backend}: {first_line(error)}"
            ) from error
        return checked_outputs(dict(zip(self._names, values, strict=True)), self.card)
