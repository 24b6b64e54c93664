"""What a run needs from its ranks. This class is the one-rank case; `mpi` extends it."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy import ndarray

from ..utils.errors import InputError
from . import wire

T = TypeVar("T")


@dataclass
class Traffic:
    """Seconds that this rank has spent on messages."""

    communication: float = 0.0  # moving data, with both sides ready
    waiting: float = 0.0  # for another rank to get that far

    @contextmanager
    def counted(self, kind: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        setattr(self, kind, getattr(self, kind) + time.perf_counter() - start)


class PendingExchange:
    """Non-blocking messages under way. `inbox` holds them by the rank that sent them."""

    def __init__(self, inbox: dict[int, ndarray]) -> None:
        self.inbox = inbox

    def poll(self) -> None:
        """Let the messages advance, without waiting."""

    def wait(self) -> dict[int, ndarray]:
        return self.inbox


class Communicator:
    """Every rank calls the same methods in the same order. Nothing sent is pickled."""

    rank = 0
    size = 1
    node_ranks: Sequence[int] = (0,)  # the ranks that share this rank's node

    def __init__(self) -> None:
        self.traffic = Traffic()

    def collect(self, array: ndarray) -> Iterator[ndarray]:
        """Each rank's array in turn, on rank 0; none elsewhere. All must run it to its end."""
        yield array

    def gather(self, array: ndarray) -> list[ndarray]:
        """Each rank's array, on rank 0; an empty list elsewhere. Lengths may differ."""
        return list(self.collect(array))

    def concatenate(self, array: ndarray) -> ndarray:
        """All ranks' arrays end to end, on every rank."""
        parts = self.gather(array)
        return self.broadcast(np.concatenate(parts) if parts else None)

    def broadcast(self, array: ndarray | None) -> ndarray:
        """Rank 0's array, on every rank."""
        assert array is not None
        return array

    def exchange(
        self, outbox: ndarray, targets: Sequence[int], sources: Mapping[int, tuple[int, ...]]
    ) -> PendingExchange:
        """Start sending float64 `outbox` to `targets`, and receiving the shapes in `sources`."""
        return PendingExchange({self.rank: outbox})

    @contextmanager
    def first_ranks(self, count: int) -> Iterator["Communicator | None"]:
        """A communicator for the first `count` ranks, and None on the others."""
        yield self

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """A failure in this block that the other ranks cannot know of ends the whole job."""
        yield

    def allgather(self, value: Any) -> list[Any]:
        """Each rank's JSON value, on every rank."""
        parts = self.gather(np.frombuffer(json.dumps(value).encode(), np.uint8))
        joined = b"[" + b",".join(part.tobytes() for part in parts) + b"]"
        return json.loads(self.broadcast(np.frombuffer(joined, np.uint8)).tobytes())

    def broadcast_value(self, value: Any) -> Any:
        """Rank 0's value, on every rank. It may be anything that `wire` carries."""
        if self.size == 1:
            return value
        message = self.broadcast(None if self.rank else wire.encode(value))
        return wire.decode(message) if self.rank else value

    def collect_values(self, value: Any) -> Iterator[Any]:
        """As `collect`, for anything that `wire` carries."""
        if self.size == 1:
            return iter([value])
        return map(wire.decode, self.collect(wire.encode(value)))

    def on_root(self, work: Callable[[], T]) -> T:
        """Run `work` on rank 0, and give every rank its result. It must not communicate."""
        return self.broadcast_value(None if self.rank else work())

    @contextmanager
    def collective_errors(self) -> Iterator[None]:
        """Bad input on any rank is raised on all. The block itself must not communicate."""
        problem = None
        try:
            yield
        except InputError as error:
            problem = str(error)
        problems = self.allgather(problem)
        for rank, message in enumerate(problems):
            if message is not None:
                everywhere = rank == 0 or problems.count(message) == self.size
                raise SharedInputError(message if everywhere else f"rank {rank}: {message}")


class SharedInputError(InputError):
    """Bad input that every rank knows of, so that all can stop in good order."""
