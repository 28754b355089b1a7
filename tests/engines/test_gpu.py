"""On real hardware. They need only the runtime, TensorRT and the embedded models."""

from pathlib import Path

import numpy as np
import pytest

from foveate import load_engine
from foveate.survey.rendering import road_patch
from foveate_engines.embedded import EMBEDDED
from foveate_engines.onnx_runtime import has_cuda
from foveate_engines.trt import cuda, library
from foveate_export.comparison import compare
from foveate_export.samples import as_input
from foveate_export.verify import results_of

pytestmark = pytest.mark.gpu


def on_gpu(name: str | Path, backend: str):
    if not (library.installed_name() if backend == "tensorrt" else has_cuda()):
        pytest.skip(f"needs the {backend} backend")
    return load_engine(name, backend)


@pytest.mark.parametrize("backend", ["tensorrt", "cuda"])
@pytest.mark.parametrize("name", EMBEDDED)
def test_the_gpu_agrees_with_the_cpu(name, backend):
    fast, reference = on_gpu(name, backend), load_engine(name, "cpu")
    inputs = [as_input(road_patch(seed), fast.card) for seed in range(11)]
    results = results_of(reference, inputs), results_of(fast, inputs)
    assert compare(backend, inputs, *results, fast.card).verdict == "same"


def test_replayed_split_and_device_batches_agree():
    engine = on_gpu("potholes", "tensorrt")
    images = np.stack([as_input(road_patch(seed), engine.card) for seed in range(19)])
    expected = np.concatenate([engine.run(image[None])["scores"] for image in images]).max(1)
    address = cuda.call("cudaMalloc", images.nbytes)
    cuda.call(
        "cudaMemcpy",
        address,
        images.ctypes.data,
        images.nbytes,
        cuda.runtime().cudaMemcpyKind.cudaMemcpyDefault,
    )

    class OnDevice:
        __cuda_array_interface__ = images.__array_interface__ | {"data": (address, False)}

    for batch in (images, images, OnDevice()):
        np.testing.assert_allclose(engine.run(batch)["scores"].max(1), expected, atol=0.03)
    cuda.call("cudaFree", address)
