"""The rows as the stages see them: one object, however the ranks hold them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy import ndarray

from ..backends.combining import PassSet
from ..backends.device import Backend
from ..backends.passes import Passes
from .communicator import Communicator

P = ParamSpec("P")
T = TypeVar("T")

MIN_SHARD = 64  # a rank with fewer usable rows searches on borrowed ones
BORROWED_ROWS = 256


class Partition:
    """How the rows are divided into shards, with the collectives that combine the shards.

    Replicated rows are a single shard that every rank holds, so those collectives send nothing.
    Every rank calls the same methods in the same order.
    """

    def __init__(self, comm: Communicator | None = None, sharded: bool = False) -> None:
        self.comm, self.sharded = comm or Communicator(), sharded
        self._shards = self.comm if sharded else Communicator()
        self.index, self.count = self._shards.rank, self._shards.size  # of this rank's shard

    def allgather(self, value: Any) -> list[Any]:
        """Each shard's JSON value."""
        return self._shards.allgather(value)

    def total(self, count: int) -> int:
        return sum(self.allgather(count))

    def concatenate(self, array: ndarray) -> ndarray:
        """Each shard's array, end to end."""
        return self._shards.concatenate(array)

    def broadcast(self, array: ndarray) -> ndarray:
        """The first shard's array."""
        return self._shards.broadcast(array)

    def collective_errors(self) -> AbstractContextManager[None]:
        return self.comm.collective_errors()


@dataclass(frozen=True)
class _Request:
    """Rank 0 asks every rank to run a pass on its shard."""

    target: str  # a key of `DistributedRows._targets`
    name: str
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class _Kept:
    """The answer of a pass whose result stays on each rank's device."""

    target: str


class DistributedRows(Passes):
    """Runs each pass over all rows. Call passes inside `lead`, and the rest on every rank."""

    def __init__(
        self, local: Backend, partition: Partition, targets: dict[str, PassSet] | None = None
    ) -> None:
        self.local, self.partition, self._comm = local, partition, partition.comm
        self.shape = partition.total(local.shape[0]), local.shape[1]
        # What requests can name: each set of rows on this rank, and what passes have kept of it.
        self._targets = {} if targets is None else targets
        self._key = str(len(self._targets))
        self._targets[self._key] = local

    def with_local(self, local: Backend) -> "DistributedRows":
        """Other rows, such as a sample, divided among the ranks in the same way."""
        return DistributedRows(local, self.partition, self._targets)

    def spread(self, rows: ndarray) -> Passes:
        """Inside `lead`: other rows, from rank 0's host."""
        return self.local.with_rows(rows)

    def take(self, indices: ndarray) -> ndarray:
        """Inside `lead`: those of all rows, on rank 0's host. `indices` ascend."""
        return self.local.take(indices)

    def for_islands(self) -> Backend:
        """The rows that this rank's islands search: its own, or borrowed ones if it has few."""
        local, mine = self.local, self.local.shape[0]
        if not self.partition.sharded or min(self.partition.allgather(mine)) >= MIN_SHARD:
            return local
        lent = min(mine, -(-BORROWED_ROWS * mine // self.shape[0]))
        pooled = self.partition.concatenate(local.take(np.arange(lent) * mine // max(lent, 1)))
        return local.with_rows(pooled) if mine < MIN_SHARD else local

    def lead(self, work: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        """Run `work` on rank 0, while the others do their part of its passes. All get its result,
        which must suit `wire`.
        """
        if self._comm.rank == 0:
            return self._comm.broadcast_value(work(*arguments, **keywords))
        while isinstance(message := self._comm.broadcast_value(None), _Request):
            list(self._comm.collect_values(self._answer(message)))
        return message

    def collect(self, items: Iterator[T]) -> Iterator[T]:
        """Every shard's `items` on rank 0, a few at a time. All ranks must run it to its end."""
        if not self.partition.sharded:
            yield from items if self._comm.rank == 0 else ()
            return
        while any(self._comm.allgather((item := next(items, None)) is not None)):
            yield from (one for one in self._comm.collect_values(item) if one is not None)

    def each_part(self, name: str, *arguments: Any) -> Iterator[Any]:
        if self.partition.sharded:
            return self._ask(self._key, name, *arguments)
        return iter([getattr(self.local, name)(*arguments)])

    def _ask(self, target: str, name: str, *arguments: Any) -> Iterator[Any]:
        request = self._comm.broadcast_value(_Request(target, name, arguments))
        answers = (a for a in self._comm.collect_values(self._answer(request)) if a is not None)
        first = next(answers)
        if isinstance(first, _Kept):
            list(answers)
            return iter([PassSet(partial(self._ask, first.target))])
        return chain([first], answers)

    def _answer(self, request: _Request) -> Any:
        """This rank's part of a pass, or None if it has no rows."""
        target = self._targets.get(request.target)
        if target is None or (isinstance(target, Backend) and not target.shape[0]):
            return None
        answer = getattr(target, request.name)(*request.arguments)
        if not isinstance(answer, PassSet):
            return answer
        key = f"{request.target}/{request.name}"
        self._targets[key] = answer  # until that pass runs again
        return _Kept(key)
