"""Islands own regions of the strange rows, and evolve anchors on those, each on its rank's device.

A region is the rows that are nearest to one known anchor. After each generation, an anchor near
another island's region migrates there, and is a parent in the next. Rank 0 merges the survivors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator, default_rng

from ..backends.passes import Anchors, Spread
from ..backends.scans import Listed
from ..parallel.rows import DistributedRows
from ..utils.geometry import squared_norms
from .evolution import Contest, Habitat, Survivors, bred, contest, explained_within, settled
from .routing import router

GENERATIONS = 4
POWER_STEPS = 4  # towards the axis along which regions are divided


@dataclass(frozen=True)
class Archipelago:
    rows: DistributedRows
    islands: int = 1
    migration: bool = True


@dataclass(frozen=True)
class Island:
    """What a rank is sent, to host one."""

    number: int
    points: ndarray
    d2: ndarray  # of each point, from its known anchor
    explained2: ndarray  # the d² under which it is explained
    known: ndarray
    gain: float
    backend: str
    seed: int

    def start(self, spread: Spread) -> Callable[[Sequence[ndarray]], ndarray]:
        habitat = Habitat(spread(self.points), router(self.backend, spread))
        return self.evolving(habitat, contest(habitat, self.known))

    def evolving(self, habitat: Habitat, known: Contest) -> Callable[[Sequence[ndarray]], ndarray]:
        """A function that runs a generation, given every island's immigrants."""
        alive = Survivors(self.known[:0], np.full(len(self.d2), -1), self.d2)
        rules = self.explained2, known, self.gain, default_rng(self.seed)

        def generation(immigrants: Sequence[ndarray]) -> ndarray:
            nonlocal alive
            alive = bred(habitat, alive, immigrants[self.number], *rules)
            return alive.centers

        return generation


def offspring(
    archipelago: Archipelago,
    habitat: Habitat,
    strange: Listed,
    scale: ndarray,
    known: ndarray,
    gain: float,
    rng: Generator,
) -> Survivors:
    """Those that reach the given `gain`, on the `strange` rows of a scan that had that `scale`. A
    row is explained once it is less strange than any of them was.
    """
    rows, explained2 = archipelago.rows, explained_within(strange, scale)
    home = dealt(known, np.bincount(strange.owner, minlength=len(known)), archipelago.islands)
    home_of_row, islands = home.take(strange.owner), []
    numbers = np.flatnonzero(np.bincount(home_of_row)).tolist()
    for number in numbers:
        own = np.flatnonzero(home_of_row == number)
        lists = habitat.rows.take(own if numbers[1:] else own[:0]), strange.d2[own], explained2[own]
        seed = int(rng.integers(1 << 63))
        islands.append(Island(number, *lists, known, gain, rows.partition.device.backend, seed))

    held = contest(habitat, known)
    # A lone island works on the habitat itself, and the ranks divide its passes.
    generation: Callable[..., Any] = (
        rows.hosting(islands) if numbers[1:] else islands[0].evolving(habitat, held)
    )
    immigrants = [known[:0]] * archipelago.islands
    for left in range(GENERATIONS, 0, -1):
        found = generation(immigrants)
        young = np.vstack(found) if numbers[1:] else found
        if archipelago.migration and left > 1 and numbers[1:] and len(young):
            origin = np.repeat(numbers, [len(own) for own in found])
            near = home[rows.spread(young).anchor_weights(Anchors.one_set(known))[0]]
            immigrants = [
                young[(near == number).any(axis=1) & (origin != number)]
                for number in range(archipelago.islands)
            ]
    return settled(habitat, young, held, gain)


def dealt(centers: ndarray, load: ndarray, islands: int) -> ndarray:
    """The island of each region. Halving them along their longest axis, again and again, gives each
    island a like `load` and short borders.
    """
    home = np.zeros(len(centers), int)
    if islands == 1 or len(centers) < 2:
        return home
    centred = centers - centers.mean(axis=0, dtype=float)
    axis = centred[squared_norms(centred).argmax()]
    for _ in range(POWER_STEPS):
        axis = (centred @ (axis / (np.abs(axis).max() or 1))) @ centred
    order, half = np.argsort(centred @ axis, kind="stable"), islands // 2
    middles = np.cumsum(load[order]) - load[order] / 2
    first, second = np.split(order, [np.searchsorted(middles, load.sum() * half / islands)])
    home[first] = dealt(centers[first], load[first], half)
    home[second] = half + dealt(centers[second], load[second], islands - half)
    return home
