"""Fitness from balls that are sized to hold a given number of rows."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from ..backends.passes import RUNGS, Passes, ladder_edges
from ..utils.jit import kernel
from .generators import Streams
from .operators import squared_norms
from .population import Population

HEADROOM = 1.5  # a ladder's top, as a multiple of the expected squared radius
LOW_RUNGS = 16  # a radius that lands this far down is measured again, lower
MOST_TRIES = 16
# The range of a squared radius. Prepared rows span about 2^30 and are clipped at 2^50.
LEAST_TOP, GREATEST_TOP = 2.0**-60, 2.0**100


@dataclass(frozen=True)
class BallFitness:
    """An individual keeps its mass for life, and is fitter the smaller its ball."""

    sample: Passes
    columns: int  # those that vary
    mass: float  # the usual one
    least_mass: float
    first_rates: tuple[float, ...]

    @property
    def niche_factor(self) -> float:
        """Two means of `mass` rows of one cluster lie about 2 s² / mass apart, in any width."""
        return 4 * min(1, max(2 / self.columns, 2 / self.mass))

    def measure(self, centers: ndarray, mass: ndarray, guess: ndarray) -> Population:
        """New individuals, given their masses and a guess at their squared radii."""
        radius2, mean2 = ball_of_mass(*climb_ladders(self.sample, centers, mass, guess), mass)
        # The scale that a ball of the usual mass would have at this density.
        sigma2 = mean2 * (self.mass / mass) ** (2 / self.columns)
        rates = np.tile(self.first_rates, (len(centers), 1))
        return Population(centers, sigma2, self.mass / sigma2, mass, radius2, rates)

    def score(self, centers: ndarray, parents: Population) -> Population:
        """A child outside its parent's ball fails, or dense clusters would drain sparse ones."""
        step2 = squared_norms(centers - parents.centers)
        near = np.flatnonzero((step2 > 0) & (step2 < parents.radius2))
        children = self.measure(centers[near], parents.mass[near], parents.radius2[near])
        return parents.replaced(near, children)

    def rescore(self, strangers: Population) -> Population:
        """Individuals that were scored on other rows, scored on these."""
        mass = np.minimum(strangers.mass, self.sample.shape[0])
        found = self.measure(strangers.centers, mass, strangers.radius2)
        return replace(found, rates=strangers.rates)

    def move_to_mean(self, population: Population, members: ndarray, streams: Streams) -> ndarray:
        """The genetic operator whose child is the mean of its parent's ball."""
        centers = population.centers[members]
        pulls = self.sample.ball_pulls(centers, population.radius2[members])
        return centers + pulls[:, :-1] / np.maximum(pulls[:, -1:], 1)


def climb_ladders(
    backend: Passes, centers: ndarray, mass: ndarray, guess: ndarray
) -> tuple[ndarray, ndarray]:
    """Each centre's ladder, moved from `guess` until it brackets the radius that holds `mass`.

    Returns the rungs' upper edges and their counts. A good guess costs a single pass.
    """
    tops = np.clip(HEADROOM * guess, LEAST_TOP, GREATEST_TOP)
    counts = np.empty((len(centers), RUNGS), np.int64)
    todo = np.arange(len(centers))
    for attempt in range(MOST_TRIES):
        counts[todo] = found = backend.ball_ladders(centers[todo], tops[todo])
        short = found.sum(axis=1) < mass[todo]
        crowded = found[:, :LOW_RUNGS].sum(axis=1) >= mass[todo]
        moved = np.clip(tops[todo] * np.where(short, 32, 1 / 64), LEAST_TOP, GREATEST_TOP)
        again = (short | crowded) & (moved != tops[todo])
        if not again.any() or attempt == MOST_TRIES - 1:
            break
        todo = todo[again]
        tops[todo] = moved[again]
    return ladder_edges(tops), counts


@kernel
def ball_of_mass(edges: ndarray, counts: ndarray, mass: ndarray) -> tuple[ndarray, ndarray]:
    """The squared radius that holds `mass` rows, and their mean d².

    Rows are taken to lie evenly on their rung.
    """
    radius2, mean2 = np.empty(len(mass)), np.empty(len(mass))
    for k in range(len(mass)):
        held = total = reach = 0.0
        for rung in range(RUNGS):
            if counts[k, rung] and held < mass[k]:
                low = edges[k, rung - 1] if rung else 0.0
                taken = min(counts[k, rung], mass[k] - held)
                reach = low + (edges[k, rung] - low) * taken / counts[k, rung]
                total += taken * (low + reach) / 2
                held += taken
        radius2[k] = reach if held >= mass[k] else edges[k, -1]
        mean2[k] = total / held if held else edges[k, -1]
    return radius2, mean2
