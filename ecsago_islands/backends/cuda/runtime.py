"""Finding GPUs and launching kernels on them."""

from functools import cache
from typing import Any

import cupy
import numpy as np

from .source import OPTIONS, kernel_source


def usable_gpu(local_rank: int) -> tuple[int, str]:
    """The number and name of this rank's GPU, after proving that a kernel compiles and runs."""
    gpu = local_rank % cupy.cuda.runtime.getDeviceCount()
    with cupy.cuda.Device(gpu):
        probe = cupy.RawKernel('extern "C" __global__ void probe() {}', "probe")
        probe((1,), (1,), ())
        cupy.cuda.runtime.deviceSynchronize()
    return gpu, cupy.cuda.runtime.getDeviceProperties(gpu)["name"].decode()


@cache
def _kernel(file: str, name: str, columns: int) -> Any:
    return cupy.RawKernel(kernel_source(file, columns), name, options=OPTIONS)


def launch(kernel: str, columns: int, threads: int, *arguments: Any, block: int = 128) -> None:
    """Run "file.cu:name" on at least `threads` threads. A Python int is passed as 64 bits."""
    arguments = tuple(np.int64(value) if type(value) is int else value for value in arguments)
    _kernel(*kernel.split(":"), columns)((-(-threads // block),), (block,), arguments)
