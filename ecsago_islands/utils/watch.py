"""Notices that an input has changed since it was opened."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from .errors import InputError

PAUSE_SECONDS = 1.0  # at least, between the checks that reads make
PAUSE_FACTOR = 100  # times as long as a check takes


class Watch:
    """Add each file before its first read, and check after the last."""

    def __init__(self) -> None:
        self._tests: dict[Path, Callable[[], bool]] = {}  # whether each is as it was
        self._changed: Path | None = None
        self._due = time.monotonic() + PAUSE_SECONDS

    def add(self, path: Path, unchanged: Callable[[], bool] | None = None) -> None:
        if path not in self._tests:
            self._tests[path] = unchanged or _test_of(path.absolute())

    @property
    def paths(self) -> list[Path]:
        return list(self._tests)

    def changed(self) -> Path | None:
        """A file that has changed, even if it has since changed back."""
        self._changed = self._changed or next(filter(self._differs, self._tests), None)
        return self._changed

    def check(self) -> None:
        if path := self.changed():
            raise InputError(
                f"{path} was changed, replaced or removed during the run, so nothing is written; "
                "run again once it is final"
            ) from None

    def check_now_and_then(self) -> None:
        if (start := time.monotonic()) >= self._due:
            self.check()
            self._due = start + max(PAUSE_SECONDS, PAUSE_FACTOR * (time.monotonic() - start))

    def _differs(self, path: Path) -> bool:
        try:
            return not self._tests[path]()
        except OSError:
            return True


def _test_of(path: Path) -> Callable[[], bool]:
    then = _status(path)

    def unchanged() -> bool:
        nonlocal then
        now = _status(path)

        def same(*names: str) -> bool:
            return all(getattr(now, f"st_{n}") == getattr(then, f"st_{n}") for n in names)

        # The change time shows a copy that keeps the modification time. But chmod moves it too.
        harmless = same("ctime_ns") or not same("mode", "nlink", "uid", "gid")
        if sound := same("ino", "size", "mtime_ns") and harmless:
            then = now
        return sound

    return unchanged


def _status(path: Path) -> os.stat_result:
    """Opening it makes NFS ask the server. A pipe must not make that wait."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)
