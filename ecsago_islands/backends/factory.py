"""Opens the backend that a device names. Only that backend's libraries are loaded."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from .device import Backend, Device, RowSource
from .front_steps import FrontSteps
from .streamed import StreamedBackend


def open_backend(rows: RowSource, device: Device, block_rows: int = 0) -> Backend:
    """Make float32 `rows` resident on `device`, or stream them if they exceed `block_rows`."""
    load = _opener(device)
    return StreamedBackend(rows, load, block_rows) if 0 < block_rows < rows.shape[0] else load(rows)


def _opener(device: Device) -> Callable[[RowSource], Backend]:
    if device.backend == "cuda":
        from .cuda.backend import cuda_opener

        return cuda_opener(device)
    from .cpu.backend import open_cpu

    return partial(open_cpu, device=device)


def kernels_ahead(device: Device, columns: int) -> AbstractContextManager[None]:
    if device.backend == "cuda":
        from .cuda.precompile import compiling_usual

        return compiling_usual(device, columns)
    return nullcontext()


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
