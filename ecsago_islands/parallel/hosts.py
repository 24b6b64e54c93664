"""Deals islands to ranks, and carries the messages between them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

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
        self.mine = hosted_islands(count, self._comm.rank, self._comm.size)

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
        comm = self._comm
        hosted = [hosted_islands(self.count, rank, comm.size) for rank in range(comm.size)]
        host = [rank for rank, islands in enumerate(hosted) for _ in islands]
        links = {(host[s], host[t]) for t, sources in enumerate(senders) for s in sources}
        targets = sorted(t for s, t in links if s == comm.rank != t)
        sources = {s: (len(hosted[s]), *outbox.shape[1:]) for s, t in links if t == comm.rank != s}
        return PendingSend(comm.exchange(outbox, targets, sources), hosted)


@contextmanager
def hosting(count: int, comm: Communicator) -> Iterator[Hosts | None]:
    """Yields None on the ranks that are left without an island."""
    with comm.first_ranks(count) as active:
        yield Hosts(count, active) if active else None
