"""Finding GPUs, and making one of them the current one."""

from typing import Any

import cupy


def using(gpu: int) -> Any:
    """A context in which `gpu` is the current device."""
    return cupy.cuda.Device(gpu)


def usable_gpu(local_rank: int) -> tuple[int, str]:
    """The number and name of this rank's GPU, after proving that a kernel compiles and runs."""
    gpu = local_rank % cupy.cuda.runtime.getDeviceCount()
    with cupy.cuda.Device(gpu):
        probe = cupy.RawKernel('extern "C" __global__ void probe() {}', "probe")
        probe((1,), (1,), ())
        cupy.cuda.runtime.deviceSynchronize()
    return gpu, cupy.cuda.runtime.getDeviceProperties(gpu)["name"].decode()


def free_bytes(gpu: int) -> tuple[int, str]:
    """What this process could still take of the GPU's memory, and the GPU's place on its bus."""
    with cupy.cuda.Device(gpu) as device:
        return device.mem_info[0] + cupy.get_default_memory_pool().free_bytes(), device.pci_bus_id
