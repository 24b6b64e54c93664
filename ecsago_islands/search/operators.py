"""Genetic operators. Each returns one child's centre for every chosen member."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from ..utils.geometry import squared_norms
from .generators import Generators
from .population import Population

Operator = Callable[[Population, ndarray, Generators], ndarray]
MATING_POOL = 8  # the nearest of this many is likely to share the niche
MUTATION_STEP = 0.5  # of the scale s, so that most children stay inside their parent's ball


def nearest_child(parents: ndarray, mates: ndarray, alpha: ndarray) -> ndarray:
    """Of the two children of a linear crossover, the nearest that differs from its parent.

    Crowding picks by distance alone, so the other child need never be scored.
    """
    gap = mates - parents
    step = alpha * gap
    first, second = squared_norms(step), squared_norms(gap - step)
    swap = (first == 0) | ((second > 0) & (second < first))
    step[swap] = gap[swap] - step[swap]
    return parents + step


def linear_crossover(population: Population, members: ndarray, rngs: Generators) -> ndarray:
    """Blend with any other individual of the island, by a fresh share in each column."""
    centers = population.centers
    mates = rngs.others(members, 1)[:, 0]
    alpha = rngs.uniform(members, centers.shape[1])
    return nearest_child(centers[members], centers[mates], alpha)


def local_crossover(population: Population, members: ndarray, rngs: Generators) -> ndarray:
    """Blend with the nearest of a random pool, which is likelier to share the niche."""
    centers, pool = population.centers, rngs.others(members, MATING_POOL)
    nearest = squared_norms(centers[pool] - centers[members, None]).argmin(axis=1)
    mates = pool[np.arange(len(members)), nearest]
    alpha = rngs.uniform(members, centers.shape[1])
    return nearest_child(centers[members], centers[mates], alpha)


def isotropic_mutation(population: Population, members: ndarray, rngs: Generators) -> ndarray:
    """A normal step in every column, whose length does not grow with their number."""
    columns = population.centers.shape[1]
    spread = MUTATION_STEP * np.sqrt(population.sigma2[members, None] / columns)
    return population.centers[members] + spread * rngs.normal(members, columns)


def gaussian_mutation(population: Population, members: ndarray, rngs: Generators) -> ndarray:
    """Move one coordinate by a normal step of the individual's own scale."""
    children = population.centers[members]
    column = rngs.integers(members, children.shape[1])
    step = rngs.normal(members) * np.sqrt(population.sigma2[members])
    children[np.arange(len(members)), column] += step
    return children
