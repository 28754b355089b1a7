"""Detection steps with fixed shapes, in operators that TensorRT builds without plugins."""
