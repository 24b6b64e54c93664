"""NSGA-II on two objectives, for many independent runs at once. It knows nothing of clusters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..backends.cpu.fronts import sort_fronts


@dataclass(frozen=True)
class Runs:
    genes: ndarray  # (runs, individuals, genes)
    objectives: ndarray  # (runs, individuals, 2) float64; less is better

    def picked(self, members: ndarray) -> "Runs":
        """`members` has a row of indices for each run."""
        run = np.arange(len(members))[:, None]
        return Runs(self.genes[run, members], self.objectives[run, members])


# Makes scored children, given their mothers' genes, their fathers' and each child's uniform draws.
Breed = Callable[[ndarray, ndarray, ndarray], Runs]

TOURNAMENT_DRAWS = 4


def survivors(size: int, *parties: Runs) -> Runs:
    """Each run's `size` best, in order: by front, and in a front the least crowded first."""
    everyone = Runs(
        np.concatenate([party.genes for party in parties], axis=1),
        np.concatenate([party.objectives for party in parties], axis=1),
    )
    front, crowding = sort_fronts(everyone.objectives)
    return everyone.picked(np.lexsort((-crowding, front))[:, :size])


def next_generation(parents: Runs, breed: Breed, draws: ndarray) -> Runs:
    """`parents` are in the order of `survivors`, so the lower of two places wins a tournament.

    `draws` has the shape (runs, individuals, TOURNAMENT_DRAWS + those that `breed` takes).
    """
    size = draws.shape[1]
    places = (size * draws[..., :TOURNAMENT_DRAWS]).astype(np.int64)
    mothers, fathers = (
        parents.picked(np.minimum(places[..., i], places[..., i + 1])).genes for i in (0, 2)
    )
    return survivors(size, parents, breed(mothers, fathers, draws[..., TOURNAMENT_DRAWS:]))
