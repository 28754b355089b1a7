import msgspec
import pytest

from foveate import Card


@pytest.fixture
def small_model(tmp_path):
    """Writes a foreground model whose mask is each pixel's mean."""
    onnx = pytest.importorskip("onnx")

    def write(card=None):
        model = onnx.parser.parse_model("""
            <ir_version: 8, opset_import: ["" : 17]>
            small (uint8[batch, 8, 8, 3] image) => (float[batch, 8, 8] mask) {
                pixels = Cast<to = 1>(image)
                mask = ReduceMean<axes = [3], keepdims = 0>(pixels)
            }""")
        card = card or Card(task="foreground", size_hw=(8, 8))
        onnx.helper.set_model_props(model, {"foveate": msgspec.json.encode(card).decode()})
        onnx.save(model, tmp_path / "small.onnx")
        return tmp_path / "small.onnx"

    return write
