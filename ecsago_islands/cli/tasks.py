"""Under a launcher, tasks may all have been given one job, or each a job of its own."""

import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..parallel.communicator import Communicator
from ..parallel.launcher import SRUN, Launcher, started_by_script
from ..utils.errors import InputError
from .commands import ResultArguments


def sharing_ranks(launcher: Launcher | None, job: ResultArguments | None) -> Communicator:
    """All ranks if they have the same job, or else this one alone. None is a job with bad options.

    MPI is started only where every task is sure to start it too.
    """
    if not launcher or (launcher.name == SRUN and not launcher.pmi) or started_by_script():
        return Communicator()
    from ..parallel.mpi import join_world

    try:
        world = join_world(launcher, explain=False)
    except InputError:
        return Communicator()
    views = world.allgather(job and _view(job))
    if job is None:
        return Communicator()
    output, asked, _ = own = views[world.rank]
    for rank, view in enumerate(views):
        if view and view[0] == output and view[1] != asked:
            raise InputError(
                f"tasks {world.rank} and {rank} have different jobs, but both would write "
                f"{job.output}; give each its own -o"
            )
    return world if views.count(own) == world.size else Communicator()


def _view(job: ResultArguments) -> tuple[str, int, int]:
    """The output, and checksums of the job and its files. On a node's own disk, one name may
    stand for different files.
    """
    paths = [path.absolute() for path in (job.result, *job.inputs)]
    asked = replace(job, result=paths[0], inputs=tuple(paths[1:]), output=Path())
    files = []
    for path in paths:
        with suppress(OSError):
            files.append((path.stat().st_size, path.stat().st_mtime_ns))
    return str(job.output.absolute()), _checksum(asked), _checksum(files)


def _checksum(value: object) -> int:
    return zlib.crc32(ascii(value).encode())
