"""TensorRT engines and PyCUDA kernels."""
