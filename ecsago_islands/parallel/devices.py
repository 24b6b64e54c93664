"""Gives each rank its GPU, or its share of the node's cores."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from ..backends.device import Device
from ..config import Config
from ..utils.cgroups import cpu_quota
from ..utils.errors import InputError
from .communicator import Communicator
from .cuda_extra import remedy
from .launcher import launched_local_rank

log = logging.getLogger(__name__)
T = TypeVar("T")

FAMILY_STREAMS = 4

_preferred: ContextVar[int | None] = ContextVar("preferred GPU", default=None)


def choose_device(config: Config, comm: Communicator) -> Device:
    """Choose this rank's device. All ranks use the same kind, or a run could not be replayed."""
    threads = threads_for(config.threads, comm)
    if config.backend == "cpu":
        return Device("cpu", threads)

    place, preferred = local_rank(comm), _preferred.get()
    with comm.collective_errors():
        gpu, name, problem = find_gpu(place if preferred is None else preferred)
        if problem and config.backend == "cuda":
            raise InputError(f"the cuda backend cannot run: {problem}{_advice()}")
    reports = comm.allgather([problem, bool(name) or gpu_present()])
    problems = [(rank, problem) for rank, (problem, _) in enumerate(reports) if problem]
    if not problems:
        streams = FAMILY_STREAMS if config.scheme == "steady-state" else 1
        return Device("cuda", threads, gpu, name, streams)
    if comm.rank == 0 and any(present for _, present in reports):
        rank, problem = problems[0]
        problem += "" if rank else _advice()
        log.warning("using the CPU although there is a GPU, because on rank %d %s", rank, problem)
    return Device("cpu", threads)


def _advice() -> str:
    return f". {remedy()}" if gpu_present() else ""


def local_device(config: Config) -> Device:
    """The device of a process that works alone."""
    return choose_device(config, Communicator())


def local_rank(comm: Communicator) -> int:
    """This rank's place on its node. Only the launcher knows of the ranks outside `comm`."""
    place = launched_local_rank(os.environ)
    places = _on_node(place, comm)
    if place is None or None in places or len(set(places)) < len(places):
        return comm.node_ranks.index(comm.rank)
    return place


def callers_gpu(comm: Communicator, wanted: bool) -> int | None:
    """The GPU that the calling program has chosen for this rank through CuPy, if any.

    Device 0 is current until another is set, and a library may have made a context on it. So it
    counts as chosen only where the node's other ranks, or the process's contexts, show a choice.
    """
    current, used = 0, []
    if wanted:  # a rank that wants no GPU still answers the others
        with suppress(Exception):  # `find_gpu` says why there is no GPU
            from ..backends.cuda.devices import contexts, current_gpu

            current, used = current_gpu(), contexts()
    place, currents = local_rank(comm), _on_node(current, comm)
    if current or (any(currents) and any(used[:1])):
        return current
    if len(currents) == 1 and any(used) and not used[place % len(used)]:
        return used.index(True)
    return None


@contextmanager
def preferring(gpu: int | None) -> Iterator[None]:
    """In this block `choose_device` takes `gpu`, unless that is None, and not the rank's."""
    token = _preferred.set(gpu)
    try:
        yield
    finally:
        _preferred.reset(token)


def _on_node(value: T, comm: Communicator) -> list[T]:
    values = comm.allgather(value)
    return [values[rank] for rank in comm.node_ranks]


def threads_for(asked: int | None, comm: Communicator) -> int:
    cores = _cores()
    neighbours = _on_node(cores, comm)
    return asked or _asked_threads() or thread_share(cores, neighbours, cpu_quota())


def spare_cores(asked: int | None) -> int:
    """Beside this process's own, while the node's other ranks wait for it."""
    return int(asked or min(len(_cores()), cpu_quota())) - 1


def thread_share(cores: Sequence[int], neighbours: Sequence[Sequence[int]], quota: float) -> int:
    """An equal share of this rank's cores, among the node's ranks that may run on them."""
    rivals = sum(not set(cores).isdisjoint(other) for other in neighbours)
    return max(1, int(min(len(cores) / rivals, quota / len(neighbours))))


def _cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def _asked_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdigit() else 0


def find_gpu(number: int) -> tuple[int, str, str]:
    """The GPU's number and name, or the reason why there is none to use."""
    try:
        from ..backends.cuda.devices import usable_gpu

        return *usable_gpu(number), ""
    except Exception as error:  # CuPy has no one class for a missing driver, library or device
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return 0, "", "CuPy is not installed (add the cuda12 or cuda13 extra)"
        return 0, "", f"CuPy found no usable GPU ({' '.join(str(error).split())[:300]})"


def gpu_present() -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(Path("/dev").glob("nvidia[0-9]*"))
