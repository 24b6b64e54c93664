"""Pools the islands two at a time, in a tree, so that no rank has to handle them all."""

from collections.abc import Callable, Sequence

from ..parallel.job import Job
from .population import Population, unpack


def pooled(
    mine: Sequence[Population], job: Job, combine: Callable[[Sequence[Population]], Population]
) -> Population | None:
    """All islands as one, on rank 0. Every rank calls this with those that it hosts.

    The tree is over islands and not ranks, so any number of ranks gives the same result.
    """
    with job.hosting(job.config.islands or 1) as hosts:
        if not hosts:
            return None
        held = {number: combine([island]) for number, island in zip(hosts.mine, mine, strict=True)}
        columns, step = mine[0].centers.shape[1], 1
        while step < hosts.count:
            leaving = {i - step: held.pop(i).pack() for i in list(held) if i % (2 * step)}
            for number, packed in hosts.deliver(leaving).items():
                held[number] = combine([held[number], unpack(packed, columns)])
            step *= 2
    return held.get(0)
