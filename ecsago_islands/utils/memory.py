"""What the operating system says of the host's memory, in bytes."""

import math
import mmap
from pathlib import Path

from .cgroups import group_folders
from .cgroups import system_text as _text


def free_host_bytes(neighbours: int = 1) -> float:
    """This process's equal share of what is left, among as many processes."""
    return min(_available() / neighbours, _cgroup_limit() / neighbours - resident_bytes())


def resident_bytes() -> int:
    words = _text(Path("/proc/self/statm")).split()
    return int(words[1]) * mmap.PAGESIZE if words else 0


def _available() -> float:
    for line in _text(Path("/proc/meminfo")).splitlines():
        if line.startswith("MemAvailable:"):
            return 1024 * int(line.split()[1])
    return math.inf


def _cgroup_limit() -> float:
    folders, names = group_folders("memory", _text), ("memory.max", "memory.limit_in_bytes")
    texts = [_text(folder / name).strip() for folder in folders for name in names]
    return min((int(text) for text in texts if text.isdigit()), default=math.inf)
