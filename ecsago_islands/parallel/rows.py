"""The rows as the stages see them: one object, however the ranks hold them."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array, vstack

from ..backends.combining import PassSet
from ..backends.device import ROW_GRAIN, Backend, Device
from ..backends.hosting import Guest, Hosted
from ..backends.loading import stacked
from ..backends.passes import Anchors, HeldRows, Overlaps, Passes, Spread
from . import wire
from .communicator import Communicator
from .hosts import hosted_islands
from .leader import Leader

P = ParamSpec("P")
T = TypeVar("T")

MIN_SHARD = 64  # a rank with fewer usable rows searches on borrowed ones
BORROWED_ROWS = 256

# Whether a pass repays its messages. These are rough, and cannot change a result.
INEXACT = ("ball_sums",)  # its rounding would depend on the number of ranks
GPU_RATE, THREAD_RATE = 3e13, 2e10  # multiply-adds a second
ROW_WORK = 2000  # multiply-adds that take as long as the rest of a row's work
TERM_WORK = 100  # and as one term of an edge
HOP_SECONDS, VALUE_SECONDS = 2e-4, 4e-9  # to pass a request on and its answer back


def cuts(rows: int, ranks: int, grain: int = ROW_GRAIN) -> list[int]:
    """Where each rank's stretch starts, and the last one ends. Rank 0 is never left without."""
    grains = -(-rows // grain)
    return [min(rows, -(-grains * rank // ranks) * grain) for rank in range(ranks + 1)]


class Partition:
    """How the rows are divided into shards, and the work on a shard among its ranks.

    Sharded, each rank has a shard of its own. Replicated rows are a single shard that every rank
    can read, and no result depends on how they divide the work. Every rank calls the same methods
    in the same order.
    """

    def __init__(
        self, comm: Communicator | None = None, sharded: bool = False, device: Device | None = None
    ) -> None:
        self.comm, self.sharded = comm or Communicator(), sharded
        self.device = device or Device("cpu")  # this rank's
        self._shards = self.comm if sharded else Communicator()
        self._replicas = Communicator() if sharded else self.comm
        self.index, self.count = self._shards.rank, self._shards.size  # of this rank's shard

    def span(self, rows: int, grain: int = ROW_GRAIN) -> tuple[int, int]:
        """This rank's stretch of so many rows of its shard."""
        ends, rank = cuts(rows, self._replicas.size, grain), self._replicas.rank
        return ends[rank], ends[rank + 1]

    def join(self, array: ndarray) -> ndarray:
        """The arrays for each `span` of this rank's shard, end to end."""
        return self._replicas.concatenate(array)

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

    def saving(self, work: float, values: int) -> float:
        """The seconds gained by dividing so many multiply-adds, if so many values must be sent."""
        ranks, device = self.comm.size, self.device
        rate = GPU_RATE if device.backend == "cuda" else THREAD_RATE * device.threads
        spent = math.log2(ranks) * (HOP_SECONDS + values * VALUE_SECONDS)
        return work / rate * (1 - 1 / ranks) - spent


class DistributedRows(Passes):
    """Runs each pass over all rows. Call passes inside `lead`, and the rest on every rank.

    `local` is this rank's shard, or, if `shard_rows` are more, its `Partition.span` of those.
    A rank that holds all rows may also call passes outside `lead`, and then runs them alone.
    """

    def __init__(
        self,
        local: Backend,
        partition: Partition,
        shard_rows: int | None = None,
        leader: Leader | None = None,
    ) -> None:
        self.local, self.partition, self._comm = local, partition, partition.comm
        self.shard_rows = local.shape[0] if shard_rows is None else shard_rows
        sizes = partition.allgather(self.shard_rows)
        self.shape = sum(sizes), local.shape[1]
        self._starts = np.cumsum([0, *sizes])
        if not partition.sharded:
            self._starts = np.array(cuts(self.shard_rows, self._comm.size))
        self._spanned = shard_rows is not None and not partition.sharded
        # Whether every rank holds all rows.
        self.whole = self._comm.size == 1 or not (partition.sharded or self._spanned)
        # The rows on which this rank does its part of a pass.
        self.part = local if self._spanned else _stretch(local, *partition.span(self.shard_rows))
        self._leader = leader or Leader(self._comm)
        self._key = self._leader.register(self.part, self)

    def with_local(self, local: Backend) -> "DistributedRows":
        """Other rows, such as a sample, of which `local` is this rank's whole shard."""
        return DistributedRows(local, self.partition, leader=self._leader)

    def spread(self, rows: ndarray) -> HeldRows:
        """Inside `lead`: other rows, from rank 0's host. The ranks free them once dropped."""
        return self._shared(self.local.with_rows(rows))

    def subset(self, indices: ndarray) -> HeldRows:
        """As `spread`, for those of all rows. `indices` ascend."""
        if self.whole:
            return self._shared(self.local.subset(indices, self.partition.device.threads))
        return self.spread(self.take(indices))

    def hosting(self, guests: Sequence[Guest]) -> Callable[..., list[Any]]:
        """Inside `lead`: deal them to the ranks, and return a function that gets an answer from
        each.
        """
        count, ranks = len(guests), self._comm.size
        hosted: PassSet
        if self._leader.leading:
            shares = ([guests[i] for i in hosted_islands(count, r, ranks)] for r in range(ranks))
            hosted = self._leader.ask_each(self._key, "host", shares)[0]
        else:
            hosted = Hosted(guests, self.spread)
        return lambda *arguments: list(chain.from_iterable(hosted.each_part("step", *arguments)))

    def take(self, indices: ndarray) -> ndarray:
        """Inside `lead`: those of all rows, on rank 0's host. `indices` ascend."""
        if self.whole:
            return self._take_local(indices)
        groups = np.split(indices, np.searchsorted(indices, self._starts[1:-1]))
        local = map(np.subtract, groups, self._starts)
        parts = self._leader.ask_each(self._key, "take_many", local, self.partition.device.threads)
        return stacked(parts, self.partition.device.threads)

    def take_from_shard(self, indices: ndarray) -> ndarray:
        """Those rows of this rank's shard, on its host. `indices` ascend. Every rank calls this."""
        if not self._spanned:
            return self._take_local(indices)
        start, stop = self.partition.span(self.shard_rows)
        mine = indices[slice(*np.searchsorted(indices, [start, stop]))]
        return self.partition.join(self._take_local(mine - start))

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
        return self._leader.lead(partial(work, *arguments, **keywords))

    def each_part(self, name: str, *arguments: Any) -> Iterable[Any]:
        if self.whole and self._saving(self.local, name, arguments) <= 0:
            return [getattr(self.local, name)(*arguments)]
        return self._leader.ask(self._key, name, *arguments)

    def _saving(self, whole: Backend, name: str, arguments: tuple[Any, ...]) -> float:
        if name in INEXACT or not self._leader.leading:
            return 0
        values = wire.size(arguments)
        met = arguments[0].met * whole.shape[1] if isinstance(arguments[0], Anchors) else values
        return self.partition.saving(whole.shape[0] * (met + ROW_WORK), values)

    def _shared(self, whole: Backend) -> HeldRows:
        return _Spread(whole, self) if self._leader.leading else whole

    def _take_local(self, indices: ndarray) -> ndarray:
        return self.local.take_many(indices, self.partition.device.threads)


class _Spread(HeldRows):
    """Rows that rank 0 holds. The others get their stretches once the passes so far, if divided,
    would have repaid the sending. On a GPU they seldom would.
    """

    def __init__(self, whole: Backend, among: DistributedRows) -> None:
        self.shape, self._whole, self._among = whole.shape, whole, among
        self._unpaid = math.prod(self.shape) * VALUE_SECONDS

    def each_part(self, name: str, *arguments: Any) -> Iterable[Any]:
        saving = self._among._saving(self._whole, name, arguments)
        self._unpaid -= max(saving, 0)
        if saving > 0 and self._unpaid <= 0:
            return self._stretches.each_part(name, *arguments)
        return [getattr(self._whole, name)(*arguments)]

    def take(self, indices: ndarray) -> ndarray:
        return self._whole.take_many(indices, self._among.partition.device.threads)

    def group_means(self, group: ndarray, count: int) -> ndarray:
        return self._whole.group_means(group, count)

    def edges(self, overlaps: Overlaps, first: int, last: int) -> csr_array:
        """Each rank sums those of a stretch of the anchors."""
        among, terms = self._among, overlaps.nearest.size * overlaps.nearest.shape[1]
        values = wire.size(overlaps)
        ends = list(pairwise(np.unique(cuts(last - first, among._comm.size, 1)) + first))
        saving = among.partition.saving(terms * TERM_WORK, values)
        if not (ends[1:] and among._leader.leading and saving > 0):
            return self._whole.edges(overlaps, first, last)
        shares = [_EdgeShare(*span, self.shape[1]) for span in ends]
        return vstack(among.hosting(shares)(overlaps), "csr")

    @cached_property
    def _stretches(self) -> PassSet:
        among = self._among
        ends = pairwise(cuts(self.shape[0], among._comm.size))
        rows = (self.take(np.arange(start, stop)) for start, stop in ends)
        return among._leader.ask_each(among._key, "with_rows", rows)[0]


@dataclass(frozen=True)
class _EdgeShare:
    first: int
    last: int
    columns: int

    def start(self, spread: Spread) -> Callable[[Overlaps], csr_array]:
        device = spread(np.empty((0, self.columns), np.float32))
        return lambda overlaps: device.edges(overlaps, self.first, self.last)


def _stretch(rows: Backend, start: int, stop: int) -> Backend:
    if stop - start == rows.shape[0]:
        return rows
    if start == stop:
        return rows.with_rows(np.empty((0, rows.shape[1]), np.float32))
    return rows.stretch(start, stop)
