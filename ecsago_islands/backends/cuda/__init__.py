"""The CUDA backend. This package alone imports CuPy, and `source` works without it."""
