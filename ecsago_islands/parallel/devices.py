"""Gives each rank its GPU, or its share of the node's cores."""

import logging
import math
import os
from collections.abc import Sequence
from pathlib import Path

from ..backends.device import Device
from ..config import Config
from ..utils.errors import InputError
from .communicator import Communicator

log = logging.getLogger(__name__)

FAMILY_STREAMS = 4


def choose_device(config: Config, comm: Communicator) -> Device:
    """Choose this rank's device. All ranks use the same kind, or a run could not be replayed."""
    threads = threads_for(config.threads, comm)
    if config.backend == "cpu":
        return Device("cpu", threads)

    with comm.collective_errors():
        gpu, name, problem = find_gpu(comm.node_ranks.index(comm.rank))
        if problem and config.backend == "cuda":
            raise InputError(f"the cuda backend cannot run: {problem}")
    reports = comm.allgather([problem, bool(name) or gpu_present()])
    problems = [(rank, problem) for rank, (problem, _) in enumerate(reports) if problem]
    if not problems:
        streams = FAMILY_STREAMS if config.scheme == "steady-state" else 1
        return Device("cuda", threads, gpu, name, streams)
    if comm.rank == 0 and any(present for _, present in reports):
        log.warning("using the CPU although there is a GPU, because on rank %d %s", *problems[0])
    return Device("cpu", threads)


def local_device(config: Config) -> Device:
    """The device of a process that works alone."""
    return choose_device(config, Communicator())


def threads_for(asked: int | None, comm: Communicator) -> int:
    cores = _cores()
    neighbours = [mask for r, mask in enumerate(comm.allgather(cores)) if r in comm.node_ranks]
    return asked or _asked_threads() or thread_share(cores, neighbours, _quota())


def thread_share(cores: Sequence[int], neighbours: Sequence[Sequence[int]], quota: float) -> int:
    """An equal share of this rank's cores, among the node's ranks that may run on them."""
    rivals = sum(not set(cores).isdisjoint(other) for other in neighbours)
    return max(1, int(min(len(cores) / rivals, quota / len(neighbours))))


def _cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def _quota() -> float:
    """The cores' worth of time that a container may use."""
    try:
        allowed, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(allowed) / int(period))
    except (OSError, ValueError):
        return math.inf


def _asked_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdigit() else 0


def find_gpu(local_rank: int) -> tuple[int, str, str]:
    """The GPU's number and name, or the reason why there is none to use."""
    try:
        from ..backends.cuda.devices import usable_gpu

        return *usable_gpu(local_rank), ""
    except Exception as error:  # CuPy has no one class for a missing driver, library or device
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return 0, "", "CuPy is not installed (add the cuda12 or cuda13 extra)"
        return 0, "", f"CuPy found no usable GPU ({' '.join(str(error).split())[:300]})"


def gpu_present() -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(Path("/dev").glob("nvidia[0-9]*"))
