"""An input that changes under a job can break it anywhere. The message then names that cause."""

import ctypes
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..parallel.communicator import Communicator
from ..readers.folders import files_among
from ..results.storage.atomic import remove_unfinished
from ..utils.errors import InputError, Stopped, WriteError
from ..utils.watch import Watch

_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int)


@contextmanager
def blaming_changes(inputs: Iterable[Path], comm: Communicator) -> Iterator[None]:
    watch = Watch()
    with suppress(OSError):  # the reader explains that
        for path in filter(Path.is_file, files_among(inputs)):
            watch.add(path)
    try:
        with _explaining_bus_errors(watch, comm):
            yield
    except (InputError, WriteError, Stopped):
        raise
    except Exception:
        watch.check()
        raise


@contextmanager
def _explaining_bus_errors(watch: Watch, comm: Communicator) -> Iterator[None]:
    """Reading a mapped file that has been cut short raises SIGBUS, and `np.save` cuts one short.

    The faulting instruction cannot go on, so a handler set through `signal` would never run.
    """
    install, first = ctypes.CDLL(None).signal, threading.Lock()
    install.argtypes, install.restype = (ctypes.c_int, ctypes.c_void_p), ctypes.c_void_p

    @_Handler
    def handler(number: int) -> None:
        with first:
            remove_unfinished()
            try:
                watch.check()
            except InputError as error:
                comm.give_up(str(error))
            install(number, int(signal.SIG_DFL))
            signal.raise_signal(number)

    earlier = install(signal.SIGBUS, handler)
    try:
        yield
    finally:
        install(signal.SIGBUS, earlier)
