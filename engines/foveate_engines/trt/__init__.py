"""Building and running TensorRT engines, for TensorRT 8.6, 10, 11 and RTX."""
