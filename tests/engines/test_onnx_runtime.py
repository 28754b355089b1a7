import subprocess
import sys

import numpy as np
import pytest

from foveate import Card, FoveateError, load_engine
from foveate_engines.doctor import advice_for, diagnose
from foveate_engines.onnx_runtime import has_cuda


@pytest.mark.parametrize("batch", [1, 2, 7])
def test_any_batch_and_any_strides(batch, small_model):
    images = np.random.default_rng(0).integers(256, size=(batch, 8, 16, 3), dtype=np.uint8)[
        :, :, ::2, ::-1
    ]
    masks = load_engine(small_model(), "cpu").run(images)["mask"]
    np.testing.assert_allclose(masks, images.mean(3), rtol=1e-6)


@pytest.mark.parametrize(
    "images",
    [np.zeros((1, 8, 8, 3)), np.zeros((1, 8, 9, 3), np.uint8), np.zeros((0, 8, 8, 3), np.uint8)],
)
def test_input_is_never_reinterpreted(images, small_model):
    with pytest.raises(FoveateError, match=r"takes uint8 \[B, 8, 8, 3\], got"):
        load_engine(small_model(), "cpu").run(images)


def test_a_cut_file_and_a_newer_format_are_named(small_model):
    path = small_model(Card(task="foreground", format_version=2))
    with pytest.raises(FoveateError, match="Upgrade foveate"):
        load_engine(path, "cpu")
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(FoveateError, match="cut short"):
        load_engine(path, "cpu")


def test_a_missing_gpu_is_an_error_and_no_drop_to_the_cpu(small_model, monkeypatch):
    monkeypatch.setattr("foveate_engines.trt.cuda.gpu_name", lambda: None)
    for backend in ["tensorrt"] + ["cuda"] * (not has_cuda()):
        with pytest.raises(FoveateError, match=r"foveate doctor|pip install"):
            load_engine(small_model(), backend)


def test_doctor_names_clashing_packages():
    found = diagnose().found | {
        "onnxruntime-gpu": "1.20",
        "cuda driver": "12.6",
        "cuda-bindings": "13.0",
    }
    advice = " ".join(advice_for(found))
    assert "overwrite each other" in advice and "cuda-bindings==12.*" in advice


def test_onnx_runtimes_telemetry_is_off_before_it_loads():
    script = """if True:
        import os, sys
        os.environ.pop("ORT_DISABLE_TELEMETRY")
        sys.addaudithook(lambda event, details: event == "import" and details[0] == "onnxruntime"
                         and print(os.environ.get("ORT_DISABLE_TELEMETRY")))
        from foveate import Segmenter
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1"]
