"""The memory that each rank can count on."""

import math
import mmap
import socket
from dataclasses import dataclass
from pathlib import Path

from ..backends.protocol import Device
from ..islands.communicator import Communicator

_CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Room:
    """In bytes, for the rank that has least."""

    device: float  # free on its GPU, or on the host for the CPU backend
    host: float  # free on its host
    used: float  # of the host's, by the largest rank so far


def room_per_rank(device: Device, comm: Communicator, shared: bool = True) -> Room:
    """If `shared`, ranks on one node or one GPU divide it equally."""
    used, neighbours = resident_bytes(), len(comm.node_ranks) if shared else 1
    host = free = min(_available() / neighbours, _cgroup_limit() / neighbours - used)
    card = ""
    if device.backend == "cuda" and device.name:
        from ..backends.cuda.runtime import free_bytes

        free, card = free_bytes(device.gpu)
    cards = comm.share([socket.gethostname(), card])
    if card and shared:
        free /= cards.count(cards[comm.rank])
    devices, hosts, uses = zip(*comm.share([free, host, used]), strict=True)
    return Room(min(devices), min(hosts), max(uses))


def resident_bytes() -> int:
    words = _text(Path("/proc/self/statm")).split()
    return int(words[1]) * mmap.PAGESIZE if words else 0


def _available() -> float:
    for line in _text(Path("/proc/meminfo")).splitlines():
        if line.startswith("MemAvailable:"):
            return 1024 * int(line.split()[1])
    return math.inf


def _cgroup_limit() -> float:
    """The least limit on this process's groups, which is how Slurm and containers set theirs."""
    limits = [math.inf]
    for line in _text(Path("/proc/self/cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            group, name = Path(path.lstrip("/")), "limit_in_bytes" if controllers else "max"
            for level in (group, *group.parents):
                text = _text(_CGROUPS / controllers / level / f"memory.{name}").strip()
                limits += [int(text)] if text.isdigit() else []
    return min(limits)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
