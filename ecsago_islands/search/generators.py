"""Counter-based random numbers: a generator is keyed by seed, island, generation and purpose.

No generator state lives between generations, and no draw depends on which rank hosts an island.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum

import numpy as np
from numpy import ndarray
from numpy.random import Generator, Philox


class Purpose(IntEnum):
    BREEDING = 0
    TOPOLOGY = 1
    SAMPLE = 2
    RESTART = 3
    SPLITTING = 4
    GRAPH = 5
    GRAPH_ROWS = 6
    SUITABILITY = 7
    ROUNDNESS = 8
    BATCHES = 9
    FAR_CLUSTERS = 10
    SCAN = 11


def generator(seed: int, island: int, generation: int, purpose: Purpose) -> Generator:
    key = np.array([seed, island], np.uint64)
    return Generator(Philox(key=key, counter=[0, 0, generation, int(purpose)]))


class Generators:
    """One generation's draws for several islands of `size` individuals, held end to end.

    Each method takes ascending indices of individuals, and draws for each from its own island.
    """

    def __init__(self, seed: int, islands: Sequence[int], generation: int, size: int) -> None:
        self.size = size
        self.everyone = np.arange(len(islands) * size)
        self._generators = [
            generator(seed, island, generation, Purpose.BREEDING) for island in islands
        ]

    def uniform(self, members: ndarray, *shape: int) -> ndarray:
        return self._draw(members, lambda rng, n: rng.random((n, *shape), np.float32))

    def normal(self, members: ndarray, *shape: int) -> ndarray:
        return self._draw(members, lambda rng, n: rng.standard_normal((n, *shape), np.float32))

    def integers(self, members: ndarray, high: int, *shape: int) -> ndarray:
        return self._draw(members, lambda rng, n: rng.integers(high, size=(n, *shape)))

    def others(self, members: ndarray, count: int) -> ndarray:
        """For each member, `count` other individuals of its island."""
        place = (members % self.size)[:, None]
        step = 1 + self.integers(members, self.size - 1, count)
        return members[:, None] - place + (place + step) % self.size

    def _draw(self, members: ndarray, draw: Callable[[Generator, int], ndarray]) -> ndarray:
        counts = np.bincount(members // self.size, minlength=len(self._generators))
        return np.concatenate([draw(*pair) for pair in zip(self._generators, counts, strict=True)])
