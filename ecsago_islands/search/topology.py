"""Which islands send to which."""

import numpy as np

from .generators import Purpose, generator


def senders(topology: str, islands: int, seed: int, generation: int) -> list[list[int]]:
    """For each island, those that send to it. Every rank works out the same answer."""
    if topology == "all" or islands == 1:
        return [[other for other in range(islands) if other != i] for i in range(islands)]
    ring = np.arange(islands)
    if topology == "random":
        ring = generator(seed, 0, generation, Purpose.TOPOLOGY).permutation(islands)
    previous = np.empty(islands, int)
    previous[ring] = np.roll(ring, 1)
    return [[sender] for sender in previous.tolist()]
