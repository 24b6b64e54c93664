"""Opens the backend that a device names. Only that backend's libraries are loaded."""

from collections.abc import Iterator
from contextlib import contextmanager

from .device import Backend, Device, RowSource
from .front_steps import FrontSteps
from .streamed import StreamedBackend


def open_backend(rows: RowSource, device: Device, block_rows: int = 0) -> Backend:
    """Make float32 `rows` resident on `device`, or stream them if they exceed `block_rows`."""
    if 0 < block_rows < rows.shape[0]:
        return StreamedBackend(rows, lambda block: open_backend(block, device), block_rows)
    if device.backend == "cuda":
        from .cuda.backend import open_cuda

        return open_cuda(rows, device)
    from .cpu.backend import open_cpu

    return open_cpu(rows, device)


@contextmanager
def open_front_steps(device: Device) -> Iterator[FrontSteps]:
    if device.backend == "cuda":
        from .cuda import fronts as on_gpu
        from .cuda.devices import using

        with using(device.gpu):
            yield on_gpu
    else:
        from .cpu import fronts as on_cpu

        yield on_cpu
