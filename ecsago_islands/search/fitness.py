"""Fitness as a nearest-neighbour density: the smaller the ball that holds k rows, the fitter."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from ..backends.passes import RADIAL_BINS, Passes, radial_edges
from ..utils.geometry import squared_norms
from ..utils.jit import kernel
from .generators import Generators
from .population import Population

HEADROOM = 1.5  # a radial histogram's outer edge, as a multiple of the expected squared radius
COARSE_BINS = 16  # a radius in these innermost bins is measured again, with a smaller histogram
MAX_TRIES = 16
# The range of a squared radius. Prepared rows span about 2^30 and are clipped at 2^50.
MIN_RADIUS2, MAX_RADIUS2 = 2.0**-60, 2.0**100
NEIGHBOR_FACTOR = 0.5  # times √rows in a ball: more steadies a density, fewer fit a small cluster
MIN_NEIGHBORS = 8  # fewer give too noisy a density
NICHE_FACTOR = 4  # times the expected d² between two balls' means in one cluster
INITIAL_RATES = (0.2, 0.2, 0.6)  # crossover, mutation, mean shift; blind steps fail in many columns


@dataclass(frozen=True)
class BallFitness:
    """An individual keeps its neighbour count for life. Most have the usual one, `neighbors`."""

    sample: Passes
    dimensions: int  # the columns that vary
    neighbors: float
    min_neighbors: float

    @property
    def niche_factor(self) -> float:
        """Two means of k rows of one cluster lie about 2 s² / k apart, in any number of columns."""
        return NICHE_FACTOR * min(1, max(2 / self.dimensions, 2 / self.neighbors))

    def measure(self, centers: ndarray, neighbors: ndarray, guess: ndarray) -> Population:
        """New individuals, given their neighbour counts and a guess at their squared radii."""
        edges, counts = bracket_neighbors(self.sample, centers, neighbors, guess)
        radius2, mean2 = neighbor_radii(edges, counts, neighbors)
        # The scale that a ball of the usual count would have at this density.
        sigma2 = mean2 * (self.neighbors / neighbors) ** (2 / self.dimensions)
        rates = np.tile(INITIAL_RATES, (len(centers), 1))
        return Population(centers, sigma2, self.neighbors / sigma2, neighbors, radius2, rates)

    def score(self, centers: ndarray, parents: Population) -> Population:
        """A child outside its parent's ball fails, or individuals would all leave sparse clusters
        for dense ones.
        """
        step2 = squared_norms(centers - parents.centers)
        near = np.flatnonzero((step2 > 0) & (step2 < parents.radius2))
        children = self.measure(centers[near], parents.neighbors[near], parents.radius2[near])
        return parents.replaced(near, children)

    def rescore(self, individuals: Population) -> Population:
        """Individuals that were scored on other rows, scored on these."""
        neighbors = np.minimum(individuals.neighbors, self.sample.shape[0])
        found = self.measure(individuals.centers, neighbors, individuals.radius2)
        return replace(found, rates=individuals.rates)

    def mean_shift(self, population: Population, members: ndarray, rngs: Generators) -> ndarray:
        """The genetic operator whose child is the mean of the rows in its parent's ball."""
        centers = population.centers[members]
        return centers + self.mean_steps(centers, population.radius2[members])

    def mean_steps(self, centers: ndarray, radius2: ndarray) -> ndarray:
        """From each ball's centre to the mean of its rows, in float32."""
        sums = self.sample.mean_shift_sums(centers, radius2)
        steps = np.empty(centers.shape, np.float32)
        return np.divide(sums[:, :-1], np.maximum(sums[:, -1:], 1), steps, casting="same_kind")


def bracket_neighbors(
    rows: Passes, centers: ndarray, neighbors: ndarray, guess: ndarray
) -> tuple[ndarray, ndarray]:
    """Each centre's radial histogram, grown or shrunk from the squared radius `guess` until it
    resolves the radius that holds `neighbors` rows.

    Returns the bins' upper edges and their counts. A good guess costs a single pass.
    """
    outer2 = np.clip(HEADROOM * guess, MIN_RADIUS2, MAX_RADIUS2)
    counts = np.empty((len(centers), RADIAL_BINS), np.int64)
    todo = np.arange(len(centers))
    for attempt in range(MAX_TRIES):
        counts[todo] = found = rows.radial_histograms(centers[todo], outer2[todo])
        too_small = found.sum(axis=1) < neighbors[todo]
        too_large = found[:, :COARSE_BINS].sum(axis=1) >= neighbors[todo]
        moved = np.clip(outer2[todo] * np.where(too_small, 32, 1 / 64), MIN_RADIUS2, MAX_RADIUS2)
        again = (too_small | too_large) & (moved != outer2[todo])
        if not again.any() or attempt == MAX_TRIES - 1:
            break
        todo = todo[again]
        outer2[todo] = moved[again]
    return radial_edges(outer2), counts


@kernel
def neighbor_radii(edges: ndarray, counts: ndarray, neighbors: ndarray) -> tuple[ndarray, ndarray]:
    """From radial histograms, the squared radius that holds `neighbors` rows, and their mean d².

    Rows are taken to lie evenly within their bin.
    """
    radius2, mean2 = np.empty(len(neighbors)), np.empty(len(neighbors))
    for k in range(len(neighbors)):
        held = total = reach = 0.0
        for b in range(RADIAL_BINS):
            if counts[k, b] and held < neighbors[k]:
                low = edges[k, b - 1] if b else 0.0
                taken = min(counts[k, b], neighbors[k] - held)
                reach = low + (edges[k, b] - low) * taken / counts[k, b]
                total += taken * (low + reach) / 2
                held += taken
        radius2[k] = reach if held >= neighbors[k] else edges[k, -1]
        mean2[k] = total / held if held else edges[k, -1]
    return radius2, mean2
