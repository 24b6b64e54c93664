"""A stand-in for CuPy's device calls on a node of four GPUs, which records the contexts made.

As in CuPy 14 on CUDA 12, each thread starts on device 0, setting or using a device makes a context,
and `with Device`, `synchronize` and `get` end by setting the earlier device. The GPUs share one PCI
address, as MIG slices do. The passes run on the CPU. Call `install` first, in a process of its own.
"""

import os
import sys
import threading
import time
import zlib
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np

COUNT, FREE_BYTES = 4, 8e9

contexts = set()
opened = []  # the GPU and the thread of each backend
_thread = threading.local()


def reset():
    contexts.clear()
    opened.clear()
    _thread.gpu = 0


def get_device():
    return getattr(_thread, "gpu", 0)


def set_device(gpu):
    if gpu not in contexts and os.environ.get("EXCLUSIVE_PROCESS"):
        Path(f"context-on-{gpu}").touch(exist_ok=False)
    contexts.add(gpu)
    _thread.gpu = gpu


def use_device(*_):
    set_device(get_device())
    return FREE_BYTES, FREE_BYTES


class Device:
    pci_bus_id = "0000:01:00.0"

    def __init__(self, gpu=None):
        self.id = get_device() if gpu is None else gpu

    def __enter__(self):
        self.earlier = get_device()
        set_device(self.id)

    def __exit__(self, *_):
        set_device(self.earlier)

    def synchronize(self):
        with self:
            pass


class Array(np.ndarray):
    device = None

    def __array_finalize__(self, source):
        self.device = source.device if isinstance(source, Array) else Device()

    @property
    def __cuda_array_interface__(self):
        return self.__array_interface__

    def get(self):
        with self.device:
            return np.array(self)


def asarray(values):
    """On the current device, by a copy if need be."""
    use_device()
    return np.array(values).view(Array)


class RawModule:
    """Leaves a file in its cache, and its code in `compilations` if the file was not there."""

    def __init__(self, code, options):
        self.code, self.name = code, zlib.crc32(code.encode())

    def compile(self):
        use_device()
        if not Path(f"{self.name}.cubin").exists():
            with Path("compilations").open("a") as log:
                print(self.code, file=log)
            time.sleep(0.1)
            Path(f"{self.name}.cubin").touch()

    def get_function(self, name):
        return use_device


class Driver:
    def cuDeviceGet(self, handle, gpu):
        handle[0] = gpu

    def cuDeviceGetUuid_v2(self, uuid, gpu):
        uuid.raw = bytes(15) + bytes([gpu])

    def cuDevicePrimaryCtxGetState(self, gpu, flags, active):
        active[0] = gpu in contexts


def install():
    cupy = MagicMock(ndarray=Array, asarray=asarray, RawModule=RawModule)
    cupy.get_default_memory_pool().free_bytes.return_value = 0
    cupy.cuda.Device = Device
    cupy.cuda.runtime = SimpleNamespace(
        getDevice=get_device,
        setDevice=set_device,
        getDeviceCount=lambda: COUNT,
        getDeviceProperties=lambda gpu: {"name": b"stand-in"},
        deviceSynchronize=use_device,
        memGetInfo=use_device,
    )
    sys.modules.update({"cupy": cupy, "cupy.cuda": cupy.cuda, "cupyx": MagicMock()})

    from ecsago_islands.backends import cuda
    from ecsago_islands.backends.cpu import backend, fronts
    from ecsago_islands.backends.cuda import devices

    def open_cuda(rows, device):
        with devices.using(device.gpu):
            opened.append((get_device(), threading.current_thread()))
            return backend.open_cpu(rows, device)

    devices._library, cuda.fronts = Driver, fronts
    sys.modules[f"{cuda.__name__}.backend"] = SimpleNamespace(
        cuda_opener=lambda device: lambda rows: open_cuda(rows, device)
    )
