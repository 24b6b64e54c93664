"""This process's control groups, which is how Slurm and containers set their limits."""

import math
from collections.abc import Callable
from pathlib import Path

Reader = Callable[[Path], str]


def system_text(path: Path) -> str:
    """A file of /proc or /sys, or nothing where this system lacks it."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def cpu_quota(read: Reader = system_text) -> float:
    """The cores' worth of time that this process may use, rounded up.

    joblib.cpu_count reads only the top group, so it misses the quota of a Slurm job's nested one.
    """
    quotas = [math.inf]
    for folder in group_folders("cpu", read):
        names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"  # version 2, then version 1
        words = [word for name in names for word in read(folder / name).split()]
        if len(words) == 2 and words[0].isdigit():  # no limit is "max" or "-1"
            quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return min(quotas)


def group_folders(controller: str, read: Reader) -> list[Path]:
    """Those of the process's group and of the groups around it, whose limits hold too."""
    # Each hierarchy's mount, and the group at its top. Version 2 names no controller.
    mounts = {name: (Path("/sys/fs/cgroup", name), "/") for name in (controller, "")}
    for line in read(Path("/proc/self/mountinfo")).splitlines():
        if " - cgroup" in line:
            _, _, _, top, mount, *_, kind, _, options = line.split(" ")
            for name in options.split(",") if kind == "cgroup" else [""]:
                mounts[name] = Path(mount), top
    folders = []
    for line in read(Path("/proc/self/cgroup")).splitlines():
        _, names, path = line.split(":", 2)
        for name in {controller, ""}.intersection(names.split(",")):
            group, (folder, top) = Path(path), mounts[name]
            inner = group.relative_to(top) if group.is_relative_to(top) else Path()
            folders += [folder / level for level in (inner, *inner.parents)]
    return folders
