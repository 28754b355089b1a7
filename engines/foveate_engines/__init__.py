"""Run an exported model: its card, the Engine protocol, ONNX Runtime and TensorRT."""

import os

# ONNX Runtime reports to Microsoft unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
