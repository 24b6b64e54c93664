"""NSGA-II on two objectives, for many independent runs at once. It knows nothing of clusters.

The individuals stay on the device of `steps`, and the random numbers come from the host.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..backends.front_steps import Array, FrontSteps


@dataclass(frozen=True)
class Runs:
    genes: Array  # (runs, individuals, genes)
    objectives: Array  # (runs, individuals, 2) float64; less is better

    def picked(self, members: Array) -> "Runs":
        """`members` has any shape, and numbers the individuals on through all runs."""
        return Runs(_take(self.genes, members), _take(self.objectives, members))


# Makes scored children, given their mothers' genes, their fathers' and each child's uniform draws.
Breed = Callable[[Array, Array, ndarray], Runs]

TOURNAMENT_DRAWS = 4


def survivors(steps: FrontSteps, size: int, *parties: Runs) -> Runs:
    """Each run's `size` best, in order: by front, and in a front the least crowded first."""
    everyone = Runs(
        np.concatenate([party.genes for party in parties], axis=1),
        np.concatenate([party.objectives for party in parties], axis=1),
    )
    return everyone.picked(steps.best_first(*steps.sort_fronts(everyone.objectives))[:, :size])


def next_generation(steps: FrontSteps, parents: Runs, breed: Breed, draws: ndarray) -> Runs:
    """`parents` are in the order of `survivors`, so the lower of two places wins a tournament.

    `draws` has the shape (runs, individuals, TOURNAMENT_DRAWS + those that `breed` takes).
    """
    runs, size = draws.shape[:2]
    places = (size * np.moveaxis(draws[..., :TOURNAMENT_DRAWS], 2, 0)).astype(np.int64)
    winners = np.minimum(places[0::2], places[1::2]) + size * np.arange(runs)[:, None]
    mothers, fathers = _take(parents.genes, steps.put(winners))
    return survivors(steps, size, parents, breed(mothers, fathers, draws[..., TOURNAMENT_DRAWS:]))


def _take(values: Array, members: Array) -> Array:
    return values.reshape(-1, values.shape[-1]).take(members, axis=0)
