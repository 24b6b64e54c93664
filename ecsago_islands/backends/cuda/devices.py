"""Finding GPUs, and making one of them the current one.

Setting a device makes a context on it, which takes about 0.6 GB and is an error on another
process's GPU in exclusive-process mode. A new thread's device is 0, and CuPy's `with Device(n)`
sets that again as it ends. So do `get`, `mem_info` and `synchronize`: call them inside `using`.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from uuid import UUID

from .compiling import empty_kernel
from .disk_cache import import_cupy

cupy = import_cupy()
runtime = cupy.cuda.runtime

POINTER_DEVICE_ORDINAL = 9  # of the driver's CUpointer_attribute


@contextmanager
def using(gpu: int) -> Iterator[None]:
    """Make `gpu` this thread's device. It stays so, unless the process uses the earlier one too."""
    earlier = runtime.getDevice()
    runtime.setDevice(gpu)
    try:
        yield
    finally:
        if earlier != gpu and _has_context(earlier):
            runtime.setDevice(earlier)


def usable_gpu(number: int) -> tuple[int, str]:
    """That GPU, counting round, and its name, after proving that a kernel compiles and runs."""
    gpu = number % runtime.getDeviceCount()
    with using(gpu):
        empty_kernel()((1,), (1,), ())
        runtime.deviceSynchronize()
    return gpu, runtime.getDeviceProperties(gpu)["name"].decode()


def free_bytes(gpu: int) -> int:
    """What this process could still take of the GPU's memory."""
    with using(gpu):
        return runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()


# None of the following makes a context.


def current_gpu() -> int:
    return runtime.getDevice()


def contexts() -> list[bool]:
    """For each GPU in sight, whether this process has a context on it."""
    return [_has_context(gpu) for gpu in range(runtime.getDeviceCount())]


def gpu_uuid(gpu: int) -> str:
    """The same in every process. Unlike a PCI address, it tells a card's MIG slices apart."""
    uuid = ctypes.create_string_buffer(16)
    _driver("cuDeviceGetUuid_v2", uuid, _handle(gpu))
    return str(UUID(bytes=uuid.raw))


def gpu_of(array: Any) -> int:
    """The GPU that holds any library's array."""
    if isinstance(array, cupy.ndarray):
        return array.device.id
    gpu = ctypes.c_int(runtime.getDevice())
    if address := array.__cuda_array_interface__["data"][0]:  # an empty array has none
        where = ctypes.c_uint64(address)
        _driver("cuPointerGetAttribute", ctypes.pointer(gpu), POINTER_DEVICE_ORDINAL, where)
    return gpu.value


def _has_context(gpu: int) -> bool:
    flags, active = ctypes.pointer(ctypes.c_uint()), ctypes.pointer(ctypes.c_int())
    _driver("cuDevicePrimaryCtxGetState", _handle(gpu), flags, active)
    return bool(active[0])


def _handle(gpu: int) -> int:
    handle = ctypes.pointer(ctypes.c_int())
    _driver("cuDeviceGet", handle, gpu)
    return handle[0]


def _driver(function: str, *arguments: Any) -> None:
    """Call one of the driver's functions that CuPy does not wrap."""
    if status := getattr(_library(), function)(*arguments):
        raise cupy.cuda.driver.CUDADriverError(status)


@cache
def _library() -> ctypes.CDLL:
    runtime.getDeviceCount()  # starts the driver
    return ctypes.CDLL("libcuda.so.1")
