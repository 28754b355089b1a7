"""Turn networks into plugin-free ONNX files on foveate's model contract."""
