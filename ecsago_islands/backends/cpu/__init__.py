"""The CPU backend: Numba kernels on a pool of threads."""
