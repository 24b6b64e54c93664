"""The command: join the ranks, run the job, and turn the outcome into an exit status."""

import atexit
import gc
import io
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import TYPE_CHECKING

from ..parallel.launcher import Launcher, find_launcher
from ..utils.collector import paused_collector
from ..utils.errors import InputError, SharedWriteError, Stopped, WriteError
from .arguments import PROGRAM, parse_job, parse_predict, parse_report
from .signals import noted_signals

if TYPE_CHECKING:
    from ..parallel.communicator import Communicator

log = logging.getLogger("ecsago_islands")

DONE, FAILED, BAD_INPUT, STOPPED = 0, 1, 2, 75
GRACE_SECONDS = 3


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    atexit.register(gc.freeze)  # Python would search all the libraries for cycles as it ends
    launcher = find_launcher(os.environ)
    is_root = launcher is None or launcher.rank == 0
    with _messages(is_root), nullcontext() if is_root else redirect_stdout(io.StringIO()):
        try:
            return _run(arguments, launcher)
        except InputError as error:
            log.error("%s", error)
            return BAD_INPUT
        except (KeyboardInterrupt, WriteError) as error:
            log.error("%s", str(error) or "interrupted")
            return FAILED


def _run(arguments: Sequence[str], launcher: Launcher | None) -> int:
    if list(arguments) == ["doctor"]:
        return _on_all_ranks(launcher, _doctor)
    if arguments and (alone := {"predict": _predict, "report": _report}.get(arguments[0])):
        if launcher is None or launcher.rank == 0:  # these need one process, and no MPI
            alone(arguments[1:])
        return DONE
    # A bad option is held back until all ranks can hear of it. --help ends here.
    try:
        job, problem = parse_job(arguments), None
    except InputError as error:
        job, problem = None, error

    def cluster(comm: "Communicator") -> int:
        with comm.collective_errors():
            if problem:
                raise problem
        with paused_collector():
            from .cluster import cluster_job

        assert job is not None
        cluster_job(job, comm, signalled)
        return DONE

    with noted_signals(wanted=bool(job and job.checkpoint)) as signalled:
        return _on_all_ranks(launcher, cluster)


def _predict(arguments: Sequence[str]) -> None:
    job = parse_predict(arguments)
    with paused_collector():
        from .predict import predict_job

    predict_job(job)


def _report(arguments: Sequence[str]) -> None:
    job = parse_report(arguments)
    from .report import report_job

    report_job(job)


def _doctor(comm: "Communicator") -> int:
    from .doctor import examine

    return DONE if examine(comm) else FAILED


def _on_all_ranks(launcher: Launcher | None, work: Callable[["Communicator"], int]) -> int:
    from ..parallel.communicator import Communicator, SharedInputError

    comm = _join(launcher) if launcher else Communicator()
    with comm.guarded():
        try:
            status = work(comm)
        except SharedInputError as error:
            log.error("%s", error)
            status = BAD_INPUT
        except SharedWriteError as error:
            log.error("%s", error)
            status = FAILED
        except Stopped as stop:
            log.info("%s", stop)
            status = STOPPED
        # No rank leaves before rank 0 has spoken: mpirun may end the job at the first exit.
        sys.stdout.flush()
        comm.allgather(None)
    return status


def _join(launcher: Launcher) -> "Communicator":
    from ..parallel.mpi import join_world

    try:
        return join_world(launcher)
    except InputError:
        if launcher.rank:
            time.sleep(GRACE_SECONDS)  # with no MPI to wait on, give rank 0 time to explain
        raise


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        kind = f"{PROGRAM}: {record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        print(kind + record.getMessage(), file=sys.stderr, flush=True)


@contextmanager
def _messages(is_root: bool) -> Iterator[None]:
    """Show the package's notices on standard error, from one rank only."""
    handler, level = _Handler() if is_root else logging.NullHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
