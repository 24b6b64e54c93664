"""NSGA-II on two objectives, for many independent runs at once. It knows nothing of clusters.

The individuals stay on the device of `steps`, and the random numbers come from the host.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ...backends.front_steps import Array, FrontSteps


@dataclass(frozen=True)
class Runs:
    genes: Array  # (runs, individuals, genes)
    objectives: Array  # (runs, individuals, 2) float64; less is better

    def picked(self, steps: FrontSteps, members: Array) -> "Runs":
        return Runs(steps.take(self.genes, members), steps.take(self.objectives, members))


# Makes scored children, given their mothers' genes, their fathers' and each child's change.
Breed = Callable[[Array, Array, Array], Runs]

TOURNAMENT_DRAWS = 4


def survivors(steps: FrontSteps, size: int, runs: Runs, newcomers: Runs | None = None) -> Runs:
    """Each run's `size` best, in order: by front, and in a front the least crowded first."""
    if newcomers:
        genes = steps.join(runs.genes, newcomers.genes)
        runs = Runs(genes, steps.join(runs.objectives, newcomers.objectives))
    return runs.picked(steps, steps.best_first(*steps.sort_fronts(runs.objectives), size))


def evolve(steps: FrontSteps, runs: Runs, breed: Breed, draws: ndarray, changes: ndarray) -> Runs:
    """`runs` are in the order of `survivors`, so the lower of two places wins a tournament.

    `draws` is uniform, of shape (generations, runs, individuals, TOURNAMENT_DRAWS). `changes`
    has the same first three axes, and holds whatever `breed` needs.
    """
    count, size = draws.shape[1:3]
    places = [size * np.minimum(draws[..., i], draws[..., i + 1]) for i in (0, 2)]
    winners = np.stack(places, axis=1).astype(np.int64) + size * np.arange(count)[:, None]
    for couples, change in zip(steps.put(winners), steps.put(changes), strict=True):
        parents = steps.take(runs.genes, couples)
        runs = survivors(steps, size, runs, breed(parents[0], parents[1], change))
    return runs
