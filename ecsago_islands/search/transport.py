"""Carries emigrants between ranks. They leave in one generation and land in a fixed later one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..parallel.communicator import Communicator, Transfer
from .population import Population, unpack
from .topology import hosted_islands


@dataclass(frozen=True)
class Flight:
    transfer: Transfer
    hosted: list[range]  # each rank's islands
    senders: list[list[int]]  # for each island, those that send to it
    columns: int


def depart(
    emigrants: Sequence[Population], seats: int, senders: list[list[int]], comm: Communicator
) -> Flight:
    """Send this rank's islands' emigrants, as one message to each rank that hosts a receiver."""
    packs = [party.pack() for party in emigrants]
    # Empty seats hold NaN, so that receivers know the size beforehand.
    outbox = np.full((len(packs), seats, packs[0].shape[1]), np.nan)
    for box, packed in zip(outbox, packs, strict=True):
        box[: len(packed)] = packed

    hosted = [hosted_islands(len(senders), rank, comm.size) for rank in range(comm.size)]
    host = [rank for rank, islands in enumerate(hosted) for _ in islands]
    links = {(host[s], host[t]) for t, sources in enumerate(senders) for s in sources}
    targets = sorted(t for s, t in links if s == comm.rank != t)
    sources = {s: (len(hosted[s]), *outbox.shape[1:]) for s, t in links if t == comm.rank != s}
    transfer = comm.exchange(outbox, targets, sources)
    return Flight(transfer, hosted, senders, emigrants[0].centers.shape[1])


def arrivals(flight: Flight) -> dict[int, Population]:
    """Wait for the flight. Returns the emigrants that reached this rank, by their home island."""
    return {
        island: unpack(box[~np.isnan(box[:, 0])], flight.columns)
        for rank, outbox in flight.transfer.wait().items()
        for island, box in zip(flight.hosted[rank], outbox, strict=True)
    }
