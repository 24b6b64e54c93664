"""Which rank holds which rows, and how rank 0 runs a pass over all of them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy import ndarray

from ..backends.divided import DividedCells, DividedPasses
from ..backends.passes import Backend, Cells, Mixture, Passes
from . import wire
from .communicator import Communicator

T = TypeVar("T")

LEAST_SHARE = 64  # a rank with fewer usable rows searches on borrowed ones
BORROWED_ROWS = 256


class Holding:
    """Every rank holds all rows. Every rank calls the same methods in the same order."""

    sharded = False

    def __init__(self, local: Backend, comm: Communicator) -> None:
        self.comm = comm
        self.sharers = Communicator()  # the ranks whose rows add up to the whole
        self.local = local
        self.searched = local  # the rows that this rank's islands see
        self.whole: Passes = local  # for use inside `lead`

    def pooled(self, mine: Backend) -> Passes:
        """The rows that the sharers pass here, as one, for use inside `lead`."""
        return mine

    def lead(self, work: Callable[[], T]) -> T | None:
        """Run `work` on rank 0, which gets its result. The other ranks supply their sums."""
        return None if self.comm.rank else work()


class Shards(Holding):
    """Each rank holds one stretch of the rows, in the order of the ranks."""

    sharded = True

    def __init__(self, local: Backend, comm: Communicator) -> None:
        super().__init__(local, comm)
        self.sharers = comm
        self._served: list[Backend] = []
        self._cells: Cells | None = None
        self.whole = self.pooled(local)
        mine = local.shape[0]
        if min(comm.share(mine)) < LEAST_SHARE:
            lent = min(mine, -(-BORROWED_ROWS * mine // self.whole.shape[0]))
            rows = comm.concatenate(local.take(np.arange(lent) * mine // max(lent, 1)))
            if mine < LEAST_SHARE:
                self.searched = local.sibling(rows)

    def pooled(self, mine: Backend) -> Passes:
        self._served.append(mine)
        shape = sum(self.comm.share(mine.shape[0])), mine.shape[1]
        return _PooledPasses(shape, partial(self._ask, len(self._served) - 1))

    def lead(self, work: Callable[[], T]) -> T | None:
        if self.comm.rank == 0:
            result = work()
            self.comm.broadcast(wire.encode(None))
            return result
        while request := wire.decode(self.comm.broadcast(None)):
            list(self._answers(*request))
        return None

    def _ask(self, *request: Any) -> Iterator[Any]:
        self.comm.broadcast(wire.encode(request))
        return self._answers(*request)

    def _answers(self, served: int, name: str, *arguments: Any) -> Iterator[Any]:
        """Run a pass on this rank's rows. Rank 0 gets the answers of all ranks that have any."""
        backend, answer = self._served[served], None
        if backend.shape[0] and name == "cells":
            self._cells = backend.cells(*arguments)  # they stay here, for the requests to come
        elif backend.shape[0]:
            answer = getattr(backend if hasattr(backend, name) else self._cells, name)(*arguments)
        answers = map(wire.decode, self.comm.collect(wire.encode(answer)))
        return (answer for answer in answers if answer is not None)


class _PooledPasses(DividedPasses):
    def cells(self, mixture: Mixture, directions: ndarray) -> DividedCells:
        list(self.each("cells", mixture, directions))
        return DividedCells(self.each)
