"""Shortens a first run: NVRTC compiles the usual kernels on several threads at once."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from ..device import Device
from .compiling import module_of
from .devices import using


@contextmanager
def compiling_usual(device: Device, columns: int) -> Iterator[None]:
    """If one of them fails, the run meets that error itself when it needs the kernel."""

    def build(file: str, columns: int) -> None:
        with using(device.gpu):
            module_of(f"{file}.cu", columns)

    pool = ThreadPoolExecutor(device.threads)
    try:
        for file in ("balls", "ranking", "anchors", "mixtures", "projection"):
            pool.submit(build, file, columns)
        for file in ("sums", "descent", "graph"):
            pool.submit(build, file, 1)
        yield
    finally:
        pool.shutdown(cancel_futures=True)
