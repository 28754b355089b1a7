"""Making and rewriting ONNX graphs."""
