"""Times the stages of a run on each rank."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple
from typing import ParamSpec, TypeVar

import numpy as np

from .communicator import Communicator

P = ParamSpec("P")
T = TypeVar("T")


class Timer:
    """Shows nothing. The command's subclasses show progress."""

    def __init__(self, comm: Communicator) -> None:
        self._comm = comm
        self.seconds: dict[str, list[float]] = {}  # of compute, communication and waiting

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        traffic = self._comm.traffic
        start, before = time.perf_counter(), astuple(traffic)
        yield
        spent = [now - then for now, then in zip(astuple(traffic), before, strict=True)]
        self.seconds[name] = [time.perf_counter() - start - sum(spent), *spent]

    def stage(self, name: str, work: Callable[P, T], *arguments: P.args, **more: P.kwargs) -> T:
        with self.timing(name):
            return work(*arguments, **more)

    def advance(self, done: int, total: int) -> None:
        """Report on the current stage."""

    def by_rank(self) -> dict[str, np.ndarray]:
        """For each stage, an array of ranks by three. Every rank calls this."""
        ranks = self._comm.allgather(self.seconds)
        return {stage: np.array([rank[stage] for rank in ranks]) for stage in self.seconds}
