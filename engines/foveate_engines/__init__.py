"""Run an exported model: its card, the Engine protocol, ONNX Runtime and TensorRT."""
