"""Writes a file whole or not at all."""

import filecmp
import logging
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from ...utils.errors import InputError, WriteError

log = logging.getLogger(__name__)

FATAL_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)
_unfinished: set[Path] = set()


class Draft:
    """A file that is written under a hidden name, `scratch`, and gets its own once it is whole.

    `may_replace` is asked at that moment. If it says no and the name is taken, `path` becomes a
    numbered neighbour. With `twins`, a file of the same bytes counts as this one.
    """

    def __init__(self, path: Path, may_replace: Callable[[], bool], twins: bool = False) -> None:
        self._twins = twins
        self.path, self._target, self._may_replace = path, path.resolve(), may_replace
        hidden = f".{self._target.name[:50]}.{secrets.token_hex(4)}.part"
        self.scratch = self._target.with_name(hidden)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields the name to write to. The file is published if the block ends well."""
        with removed_afterwards(self.scratch), self.explained():
            yield self.scratch
            self.publish()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WriteError(f"cannot write {self.path}: {error.strerror or error}") from None

    def publish(self) -> None:
        with self.scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if self._may_replace():
            self.scratch.replace(self._target)
        elif not self._take(self._target):
            taken = self.path
            near = taken if taken.parent.resolve() / taken.name == self._target else self._target
            others = (near.with_stem(f"{near.stem}.{number}") for number in count(1))
            self.path = next(name for name in others if self._take(name))
            log.warning("%s appeared during the run, so wrote %s instead", taken, self.path)

    def _take(self, name: Path) -> bool:
        if _rename_if_free(self.scratch, name):
            return True
        return self._twins and filecmp.cmp(self.scratch, name, shallow=False)


def check_writable(path: Path) -> None:
    """Fail now, rather than after the work, if `path` could not be written."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is a folder or a device, not a file")
        scratch = Draft(path, lambda: False).scratch
        scratch.touch(exist_ok=False)
        scratch.unlink()
    except FileNotFoundError:
        raise InputError(f"cannot write {path}: there is no folder {path.parent}") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def check_space(path: Path, size: int) -> None:
    usage = shutil.disk_usage(path.resolve().parent)
    if usage.total and usage.free < size:  # some network file systems report no size at all
        raise InputError(
            f"cannot write {path}: it needs {size / 1e6:,.1f} MB, "
            f"and its disk has {usage.free / 1e6:,.1f} MB free"
        )


@contextmanager
def removed_afterwards(scratch: Path) -> Iterator[None]:
    """Remove the file when the block ends, or before a signal ends the process."""
    free = [number for number in FATAL_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    caught = free if threading.current_thread() is threading.main_thread() else []
    _unfinished.add(scratch)
    for number in caught:
        signal.signal(number, _die_tidily)
    try:
        yield
    finally:
        with suppress(OSError):
            scratch.unlink()
        _unfinished.discard(scratch)
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def remove_unfinished() -> None:
    """For a process that is about to end without unwinding."""
    for scratch in list(_unfinished):
        with suppress(OSError):
            scratch.unlink()


def _die_tidily(number: int, _: object) -> None:
    remove_unfinished()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process outlives its own signals


def _rename_if_free(source: Path, target: Path) -> bool:
    """Of any processes that try one name at once, just one succeeds. `source` may remain."""
    try:
        try:
            os.link(source, target)
        except FileExistsError:
            raise
        except OSError:  # there are no hard links here, so claim the name with an empty file
            target.touch(exist_ok=False)
            try:
                source.replace(target)
            except BaseException:
                target.unlink()
                raise
    except FileExistsError:
        return False
    return True
