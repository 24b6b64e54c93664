"""What the operating system says of the host's memory, in bytes."""

import math
import mmap
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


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
