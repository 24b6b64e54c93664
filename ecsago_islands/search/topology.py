"""Which rank hosts an island, and which islands send to which."""

import numpy as np

from .generators import Purpose, stream


def hosted_islands(islands: int, rank: int, ranks: int) -> range:
    """A rank's consecutive share of the islands."""
    share, extra = divmod(islands, ranks)
    first = rank * share + min(rank, extra)
    return range(first, first + share + (rank < extra))


def senders(topology: str, islands: int, seed: int, generation: int) -> list[list[int]]:
    """For each island, those that send to it. Every rank works out the same answer."""
    if topology == "all" or islands == 1:
        return [[other for other in range(islands) if other != i] for i in range(islands)]
    ring = np.arange(islands)
    if topology == "random":
        ring = stream(seed, 0, generation, Purpose.TOPOLOGY).permutation(islands)
    previous = np.empty(islands, int)
    previous[ring] = np.roll(ring, 1)
    return [[sender] for sender in previous.tolist()]
