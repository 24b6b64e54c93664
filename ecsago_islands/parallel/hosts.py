"""Deals islands to ranks, and carries the messages between them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from .communicator import Communicator, PendingExchange


def hosted_islands(islands: int, rank: int, ranks: int) -> range:
    """A rank's consecutive share of the islands."""
    share, extra = divmod(islands, ranks)
    first = rank * share + min(rank, extra)
    return range(first, first + share + (rank < extra))


@dataclass(frozen=True)
class PendingSend:
    exchange: PendingExchange
    hosted: list[range]  # each rank's islands

    def poll(self) -> None:
        self.exchange.poll()

    def wait(self) -> dict[int, ndarray]:
        """The messages that reached this rank, by the island that sent them."""
        return {
            island: message
            for rank, outbox in self.exchange.wait().items()
            for island, message in zip(self.hosted[rank], outbox, strict=True)
        }


class Hosts:
    """The ranks that each host one or more of `count` islands. All make the same calls."""

    def __init__(self, count: int, comm: Communicator | None = None) -> None:
        self.count, self._comm = count, comm or Communicator()
        self._hosted = [hosted_islands(count, r, self._comm.size) for r in range(self._comm.size)]
        self._host = [rank for rank, islands in enumerate(self._hosted) for _ in islands]
        self.mine = self._hosted[self._comm.rank]

    def allgather(self, value: Any) -> list[Any]:
        return self._comm.allgather(value)

    def concatenate(self, array: ndarray) -> ndarray:
        return self._comm.concatenate(array)

    def gather(self, value: Any) -> list[Any]:
        """Each host's value, on rank 0; an empty list elsewhere."""
        return list(self._comm.collect_values(value))

    def send(self, outbox: ndarray, senders: list[list[int]]) -> PendingSend:
        """Start sending each of this rank's islands' float64 messages, which have one shape on
        all ranks. `senders` lists, for every island, those that send to it.
        """
        comm, hosted, host = self._comm, self._hosted, self._host
        links = {(host[s], host[t]) for t, sources in enumerate(senders) for s in sources}
        targets = sorted(t for s, t in links if s == comm.rank != t)
        sources = {s: (len(hosted[s]), *outbox.shape[1:]) for s, t in links if t == comm.rank != s}
        return PendingSend(comm.exchange(outbox, targets, sources), hosted)

    def deliver(self, messages: dict[int, ndarray]) -> dict[int, ndarray]:
        """Take float64 arrays to the islands that they are keyed by, and return those for this
        rank's. At most one may leave a rank.
        """
        local = {island: array for island, array in messages.items() if island in self.mine}
        leaving = [(island, array) for island, array in messages.items() if island not in local]
        announced = self.allgather([[island, array.shape] for island, array in leaving])
        coming = {
            rank: (island, tuple(shape))
            for rank, sent in enumerate(announced)
            for island, shape in sent
            if island in self.mine
        }
        outbox, targets = np.empty(0), [self._host[island] for island, _ in leaving]
        if leaving:
            [(_, outbox)] = leaving
        shapes = {rank: shape for rank, (_, shape) in coming.items()}
        inbox = self._comm.exchange(np.ascontiguousarray(outbox), targets, shapes).wait()
        return local | {island: inbox[rank] for rank, (island, _) in coming.items()}


@contextmanager
def hosting(count: int, comm: Communicator) -> Iterator[Hosts | None]:
    """Yields None on the ranks that are left without an island."""
    with comm.first_ranks(count) as active:
        yield Hosts(count, active) if active else None
