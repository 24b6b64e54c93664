"""Times the stages of a run, and shows how far it has got."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple

from ..parallel.communicator import Traffic


class Progress:
    """Keeps the timings and shows nothing."""

    def __init__(self, traffic: Traffic) -> None:
        self.traffic = traffic
        self.timings: dict[str, list[float]] = {}  # seconds of compute, communication and waiting

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start, before = time.perf_counter(), astuple(self.traffic)
        yield
        spent = [now - then for now, then in zip(astuple(self.traffic), before, strict=True)]
        self.timings[name] = [time.perf_counter() - start - sum(spent), *spent]

    def advance(self, done: int, total: int) -> None:
        """Report on the current stage."""


class Lines(Progress):
    """Plain lines for a log file: one per stage, and a few while a stage is long."""

    QUIET_SECONDS = 5.0

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._name, self._spoke = name, time.perf_counter()
        with super().stage(name):
            yield
        print(f"{name}: {sum(self.timings[name]):.2f} s", file=sys.stderr, flush=True)

    def advance(self, done: int, total: int) -> None:
        if time.perf_counter() - self._spoke > self.QUIET_SECONDS:
            self._spoke = time.perf_counter()
            print(f"{self._name}: {done}/{total}", file=sys.stderr, flush=True)


class Bar(Lines):
    """A moving bar while a stage runs, and its line once it is done."""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        import rich.console
        import rich.progress

        self._bar = rich.progress.Progress(
            console=rich.console.Console(stderr=True), transient=True
        )
        self._task = self._bar.add_task(name, total=None)
        with super().stage(name), self._bar:
            yield

    def advance(self, done: int, total: int) -> None:
        self._bar.update(self._task, completed=done, total=total)


def visible_progress(traffic: Traffic) -> Progress:
    """A bar on a terminal. mpirun hides the terminal, so launch/run sets TTY_COMPATIBLE=1."""
    terminal = os.environ.get("TTY_COMPATIBLE", "1" if sys.stderr.isatty() else "0") == "1"
    return Bar(traffic) if terminal else Lines(traffic)
