"""Recognises the launcher from its environment, and catches one that MPI cannot talk to.

A mismatch is otherwise silent: every process runs the whole job alone and writes the same file.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from ..utils.errors import InputError

OPEN_MPI = "Open MPI's mpirun"
SRUN = "srun"

# Innermost first: under mpirun in a Slurm job, Slurm's variables describe mpirun's daemons.
# SLURM_NTASKS is no sign of a launcher, since a plain python in a batch script sees it too.
_VARIABLES = (
    (OPEN_MPI, "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("a PMI launcher (MPICH's mpirun, or srun --mpi=pmi2)", "PMI_SIZE", "PMI_RANK"),
    (SRUN, "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)
# A process's place among its node's: from Open MPI, MPICH or Intel MPI, Cray's PALS, and srun.
_LOCAL_RANKS = (
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",
    "SLURM_LOCALID",
)


@dataclass(frozen=True)
class Launcher:
    name: str
    size: int | None  # None where the launcher does not say
    rank: int
    pmi: bool  # whether it offers any process-management interface


def find_launcher(environment: Mapping[str, str]) -> Launcher | None:
    """The launcher that started this process among several, if any did."""
    pmi = any(name in environment for name in ("PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK"))
    for name, size, rank in _VARIABLES:
        if environment.get(size, "").isdigit():
            launcher = Launcher(name, int(environment[size]), int(environment.get(rank, 0)), pmi)
            return None if launcher.size == 1 else launcher
    if "PMIX_RANK" in environment:
        return Launcher("a PMIx launcher", None, int(environment["PMIX_RANK"]), pmi)
    return None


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
    if launcher.size not in (None, world_size):
        raise _mismatch(launcher, library)


def _mismatch(launcher: Launcher, library: str) -> InputError:
    return InputError(
        f"the launcher does not match the MPI library: {launcher.name} started {launcher.size} "
        f"ranks, but {library} cannot join them into one job. Use that library's own mpirun "
        "(under srun: --mpi=pmi2 for MPICH, --mpi=pmix for Open MPI), or set MPI4PY_LIBMPI to "
        "the launcher's libmpi. An mpich wheel in the environment hides the site's library."
    )
