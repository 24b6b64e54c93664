"""Shows how far a run has got."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..parallel.timer import Timer


class Lines(Timer):
    """Plain lines for a log file: one per stage, and a few while a stage is long."""

    QUIET_SECONDS = 5.0

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        self._name, self._last_line = name, time.perf_counter()
        with super().timing(name):
            yield
        print(f"{name}: {sum(self.seconds[name]):.2f} s", file=sys.stderr, flush=True)

    def advance(self, done: int, total: int) -> None:
        if time.perf_counter() - self._last_line > self.QUIET_SECONDS:
            self._last_line = time.perf_counter()
            print(f"{self._name}: {done}/{total}", file=sys.stderr, flush=True)


class Bar(Lines):
    """A moving bar while a stage runs, and its line once it is done."""

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        import rich.console
        import rich.progress

        self._bar = rich.progress.Progress(
            console=rich.console.Console(stderr=True), transient=True
        )
        self._task = self._bar.add_task(name, total=None)
        with super().timing(name), self._bar:
            yield

    def advance(self, done: int, total: int) -> None:
        self._bar.update(self._task, completed=done, total=total)


def progress_style() -> type[Timer]:
    """A bar on a terminal. mpirun hides the terminal, so launch/run sets TTY_COMPATIBLE=1."""
    terminal = os.environ.get("TTY_COMPATIBLE", "1" if sys.stderr.isatty() else "0") == "1"
    return Bar if terminal else Lines
