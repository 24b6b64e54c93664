"""What a run needs from its ranks. This class is the one-rank case; `mpi` extends it."""

import json
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NoReturn, TypeVar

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

    def send(self, array: ndarray, rank: int) -> None:
        """To another rank, which must `receive` it."""
        raise NotImplementedError

    def receive(self, rank: int) -> ndarray:
        raise NotImplementedError

    def concatenate(self, array: ndarray) -> ndarray:
        """All ranks' arrays end to end, on every rank."""
        return array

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

    def give_up(self, message: str) -> NoReturn:
        """End the job at once with status 2, for bad input that only this rank knows of."""
        os.write(2, f"ecsago-islands: error: {message}\n".encode(errors="replace"))
        os._exit(2)

    def allgather(self, value: Any) -> list[Any]:
        """Each rank's JSON value, on every rank."""
        joined = self.concatenate(np.frombuffer(f",{json.dumps(value)}".encode(), np.uint8))
        return json.loads(b"[" + joined[1:].tobytes() + b"]")

    def send_value(self, value: Any, rank: int) -> None:
        """As `send`, for anything that `wire` carries."""
        for message in wire.encode(value):
            self.send(message, rank)

    def receive_value(self, rank: int) -> Any:
        return wire.decode(partial(self.receive, rank))

    def broadcast_value(self, value: Any) -> Any:
        """Rank 0's value, on every rank."""
        if self.rank:
            return wire.decode(partial(self.broadcast, None))
        for message in wire.encode(value) if self.size > 1 else ():
            self.broadcast(message)
        return value

    def collect_values(self, value: Any) -> Iterator[Any]:
        """Each rank's value in turn, on rank 0; none elsewhere. All must run it to its end."""
        if self.rank:
            self.send_value(value, 0)
        else:
            yield value
            yield from map(self.receive_value, range(1, self.size))

    def collect_streams(self, items: Iterator[T]) -> Iterator[T]:
        """Every rank's `items` on rank 0, one from each in turn. All must run it to its end."""
        if self.rank:
            for item in chain(items, [None]):
                self.send_value(item, 0)
            return
        ranks = deque(range(self.size))
        while ranks:
            rank = ranks.popleft()
            if (item := self.receive_value(rank) if rank else next(items, None)) is not None:
                ranks.append(rank)
                yield item

    def reduce_values(self, value: T, combine: Callable[[T, T], T]) -> T | None:
        """All ranks' values combined, on rank 0. They meet in a binary tree, in order."""
        step = 1
        while step < self.size:
            if self.rank & step:
                self.send_value(value, self.rank - step)
                return None
            if self.rank + step < self.size:
                value = combine(value, self.receive_value(self.rank + step))
            step *= 2
        return value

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
