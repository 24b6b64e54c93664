"""The command: join the ranks, run the job, and turn the outcome into an exit status."""

import atexit
import gc
import io
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from ..parallel.launcher import Launcher, find_launcher
from ..utils.collector import paused_collector
from ..utils.errors import InputError, SharedWriteError, Stopped, WriteError
from .arguments import PROGRAM, parse_job
from .commands import COMMANDS
from .signals import noted_signals

if TYPE_CHECKING:
    from ..parallel.communicator import Communicator

log = logging.getLogger("ecsago_islands")

DONE, FAILED, BAD_INPUT, STOPPED = 0, 1, 2, 75
GRACE_SECONDS = 3
_OUTPUTS = "-o", "--output", "--checkpoint"


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    atexit.register(gc.freeze)  # Python would search all the libraries for cycles as it ends
    launcher = find_launcher(os.environ)
    with _messages() as mute:
        try:
            return _run(arguments, launcher, mute)
        except InputError as error:
            log.error("%s", error)
            return BAD_INPUT
        except (KeyboardInterrupt, WriteError) as error:
            log.error("%s", str(error) or "interrupted")
            return FAILED


def _run(arguments: Sequence[str], launcher: Launcher | None, mute: Callable[[], None]) -> int:
    if arguments and arguments[0] in COMMANDS and not _is_input(arguments):
        return _from_result(arguments[0], arguments[1:], launcher, mute)
    if launcher and launcher.rank:
        mute()
    if list(arguments) == ["doctor"]:
        return _on_all_ranks(_join(launcher), _doctor)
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
        return _on_all_ranks(_join(launcher), cluster)


def _is_input(arguments: Sequence[str]) -> bool:
    """Whether a command's name stands for an input of that name, as a folder `sample` may."""
    if arguments[0] in ("predict", "report") or not Path(arguments[0]).exists():
        return False
    from ..readers.folders import is_ours

    others = (
        word
        for word, before in zip(arguments[1:], arguments, strict=False)
        if before not in _OUTPUTS
    )
    return not any(is_ours(Path(word)) for word in others)


def _from_result(
    name: str, arguments: Sequence[str], launcher: Launcher | None, mute: Callable[[], None]
) -> int:
    """Ranks that were all given the same job share it. Otherwise each task does its own."""
    parse, divisible = COMMANDS[name]
    try:
        job, problem = parse(arguments), None
    except InputError as error:
        job, problem = None, error
    from .tasks import sharing_ranks

    comm = sharing_ranks(launcher if divisible else None, job)
    if job is None:
        raise problem or AssertionError
    if comm.rank:
        mute()
    with paused_collector():
        run = getattr(import_module(f"{__name__}.{name}"), f"{name}_job")
    job = replace(job, twins=launcher is not None and comm.size == 1)
    return _on_all_ranks(comm, lambda comm: run(job, *[comm] * divisible) or DONE)


def _doctor(comm: "Communicator") -> int:
    from .doctor import examine

    return DONE if examine(comm) else FAILED


def _on_all_ranks(comm: "Communicator", work: Callable[["Communicator"], int]) -> int:
    from ..parallel.communicator import SharedInputError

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


def _join(launcher: Launcher | None) -> "Communicator":
    from ..parallel.communicator import Communicator

    if launcher is None:
        return Communicator()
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
def _messages() -> Iterator[Callable[[], None]]:
    """Show the package's notices on standard error. Yields a function that silences this rank."""
    handler, level = _Handler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    with ExitStack() as stack:

        def mute() -> None:
            handler.setLevel(logging.CRITICAL)
            stack.enter_context(redirect_stdout(io.StringIO()))

        try:
            yield mute
        finally:
            log.removeHandler(handler)
            log.setLevel(level)
