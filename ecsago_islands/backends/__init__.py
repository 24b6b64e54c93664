"""Passes over the rows, on the CPU or the GPU. `protocol` says what each pass returns."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .protocol import Backend, Device, Rows


def open_backend(rows: "Rows", device: "Device") -> "Backend":
    """Make float32 `rows` resident on `device`. Only the chosen backend's libraries are loaded."""
    if device.backend == "cuda":
        from .cuda.backend import CudaBackend

        return CudaBackend(rows, device.gpu, device.threads)
    from .cpu.backend import open_cpu

    return open_cpu(rows, device.threads)
