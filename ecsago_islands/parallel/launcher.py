"""Recognises the launcher from its environment, and catches one that MPI cannot talk to.

A mismatch is otherwise silent: every process runs the whole job alone and writes the same file.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..utils.errors import InputError

OPEN_MPI = "Open MPI's mpirun"
SRUN = "srun"

# Each launcher's variables for the rank, the job's size, and the number of ranks on this node.
# Innermost first: under mpirun in a Slurm job, the later ones describe mpirun's daemons.
# SLURM_NTASKS is no sign of a launcher, since a plain python in a batch script sees it too.
_VARIABLES = (
    (OPEN_MPI, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", ""),
    ("MVAPICH's launcher", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", ""),
    ("MPICH's mpirun in port mode", "PMI_ID", "", "MPI_LOCALNRANKS"),
    ("a PMI launcher (MPICH's mpirun, or srun --mpi=pmi2)", "PMI_RANK", "PMI_SIZE", ""),
    (SRUN, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ""),
    ("Cray PALS", "PALS_RANKID", "", "PALS_LOCAL_SIZE"),
    ("Cray's aprun", "ALPS_APP_PE", "", ""),
    ("a PMIx launcher", "PMIX_RANK", "", ""),
    ("a PMI launcher", "PMI_RANK", "", "PMI_LOCAL_SIZE"),
)
# A process's place among its node's: from Open MPI, MVAPICH, MPICH or Intel MPI, PALS, and srun.
_LOCAL_RANKS = (
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",
    "SLURM_LOCALID",
)
_MPIRUN = "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "MPI_LOCALNRANKS"
_SCRIPTS = re.compile(r"(ba|da|z|k|t?c|fi)?sh|busybox|python[\d.]*|perl|make|xargs|R(script)?")


@dataclass(frozen=True)
class Launcher:
    name: str
    size: int | None  # None where the launcher does not say
    rank: int
    pmi: bool  # whether it offers any process-management interface
    local_size: int = 1  # the ranks on this node, where it says that in place of the size
    terminal: bool = False  # whether srun gave task 0 a terminal

    @property
    def explains_mismatch(self) -> bool:
        """Whether this rank must speak for rank 0, which may take itself for a job of one."""
        return self.rank == 1 and (self.terminal or (self.size is None and self.local_size == 1))


def find_launcher(environment: Mapping[str, str]) -> Launcher | None:
    """The launcher that started this process, unless it says that it started no other."""
    numbers = {name: int(text) for name, text in environment.items() if text.isdecimal()}
    pmi = any(name in environment for name in ("PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK"))
    terminal = "SLURM_PTY_PORT" in environment and not any(n in environment for n in _MPIRUN)
    if terminal and numbers.get("SLURM_PROCID") == 0 and _is_typed(numbers, pmi):
        return None
    for name, rank, size, local_size in _VARIABLES:
        if (size or rank) in numbers:
            place, neighbours = numbers.get(rank, 0), numbers.get(local_size, 1)
            launcher = Launcher(name, numbers.get(size), place, pmi, neighbours, terminal)
            if launcher.size != 1:
                return launcher
            if name != SRUN or "PALS_RANKID" not in numbers:  # PALS can start within a step
                return None
    return None


def _is_typed(numbers: Mapping[str, int], pmi: bool) -> bool:
    """Whether this command comes from the shell of `srun --pty`, and is not itself srun's task.

    A second srun from that shell inherits its variables but not its terminal. With PMI the
    other tasks of that would wait for ever, so then the terminal must show.
    """
    if numbers.get("SLURM_TASK_PID") == os.getpid():
        return False
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0):
        return True
    return not pmi


def started_by_script() -> bool:
    """Whether a shell or the like stands between the launcher and this process. The other tasks
    may then run other commands, or none.
    """
    with suppress(OSError):
        return bool(_SCRIPTS.fullmatch(Path(f"/proc/{os.getppid()}/exe").resolve().name))
    return False


def launched_local_rank(environment: Mapping[str, str]) -> int | None:
    """This process's place among all of the job's on its node, if the launcher says."""
    places = (environment.get(name, "") for name in _LOCAL_RANKS)
    return next((int(place) for place in places if place.isdigit()), None)


def check_library(launcher: Launcher, library: str) -> None:
    """Refuse the pairs that can crash while MPI starts."""
    open_mpi = "Open MPI" in library
    if launcher.name == OPEN_MPI and library.startswith("MPICH"):
        raise _mismatch(launcher, library)
    if launcher.name == SRUN and open_mpi and not launcher.pmi:
        raise _mismatch(launcher, library)


def check_world(launcher: Launcher, library: str, world_size: int) -> None:
    fewest = max(launcher.rank + 1, launcher.local_size)
    if launcher.size not in (None, world_size) or world_size < fewest:
        raise _mismatch(launcher, library)


def _mismatch(launcher: Launcher, library: str) -> InputError:
    return InputError(
        f"the launcher does not match the MPI library: {launcher.name} started "
        f"{launcher.size or 'several'} ranks, but {library} cannot join them into one job. Use "
        "that library's own mpirun (under srun: --mpi=pmi2 for MPICH, --mpi=pmix for Open MPI), "
        "or set MPI4PY_LIBMPI to the launcher's libmpi. An mpich wheel in the environment hides "
        "the site's library."
    )
