"""The steady-state scheme: families of the minimal-generation-gap model, many at once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..utils.jit import kernel
from .generators import Generators
from .haea import Score, breed, crowd
from .operators import Operator
from .population import Population, join

BLX_ALPHA = 0.5
MATE_CANDIDATES = 1024  # individuals that one looks through for a mate, at most
TILE = 128  # individuals whose distances are taken side by side


def next_families(
    parents: Population, operators: Sequence[Operator], score: Score, rngs: Generators
) -> Population:
    """Each pair breeds two children, and two of the four stay. No two families share a member,
    so all are scored together. An individual with no mate takes a step of HAEA instead.
    """
    shuffled = np.lexsort((rngs.uniform(rngs.everyone), rngs.everyone // rngs.size))
    mate = pair_off(parents.centers, parents.radius2, shuffled, rngs.size)
    single, paired = np.flatnonzero(mate < 0), np.flatnonzero(mate >= 0)
    centers = np.empty_like(parents.centers)
    centers[single], chosen = breed(parents, single, operators, rngs)
    draws = rngs.uniform(paired, centers.shape[1])
    centers[paired] = blend(parents.centers[paired], parents.centers[mate[paired]], draws)

    children = replace(score(centers, parents), rates=parents.rates)
    after = crowd(parents, children, single, chosen, rngs)
    first = paired[paired < mate[paired]]
    couples = np.column_stack([first, mate[first]])
    families, everyone = np.hstack([couples, couples + len(parents)]), join([parents, children])
    kept = best_and_roulette(everyone.fitness[families], rngs.uniform(first))
    return after.replaced(couples.ravel(), everyone[np.take_along_axis(families, kept, 1).ravel()])


@kernel
def pair_off(centers: ndarray, radius2: ndarray, order: ndarray, size: int) -> ndarray:
    """Each individual's mate, or -1. Mates lie in each other's ball, so a family keeps its niche.

    `order` lists islands of `size` end to end. Each takes the first free one that follows it.
    """
    mate, d2 = np.full(len(order), -1), np.empty(TILE, np.float32)
    tiles = np.zeros((-(-len(order) // TILE), centers.shape[1], TILE), np.float32)
    for place, one in enumerate(order):
        tiles[place // TILE, :, place % TILE] = centers[one]
    reach = radius2[order].astype(np.float32)  # by place, and zero once taken
    for place, one in enumerate(order):
        start, stop = place + 1, min(place + 1 + MATE_CANDIDATES, (place // size + 1) * size)
        while start < stop and reach[place] > 0:
            tile, d2[:] = start // TILE, 0
            for column in range(centers.shape[1]):
                mine = centers[one, column]
                for i in range(TILE):
                    gap = mine - tiles[tile, column, i]
                    d2[i] += gap * gap
            for other in range(start, min(stop, (tile + 1) * TILE)):
                if d2[other - tile * TILE] < min(reach[place], reach[other]):
                    mate[one], mate[order[other]] = order[other], one
                    reach[place] = reach[other] = 0
                    break
            start = (tile + 1) * TILE
    return mate


def blend(parents: ndarray, mates: ndarray, draws: ndarray) -> ndarray:
    """BLX-alpha: anywhere between the two in each column, or up to alpha of their gap beyond."""
    return parents + ((1 + 2 * BLX_ALPHA) * draws - BLX_ALPHA) * (mates - parents)


def best_and_roulette(fitness: ndarray, draws: ndarray) -> ndarray:
    """Of each family, the fittest member and one of the others, by a chance of 3:2:1 in rank.

    Ranks stand in for fitness, whose spread within a niche depends on the number of columns.
    """
    ranked = np.argsort(-fitness, axis=1, kind="stable")
    lucky = 1 + np.searchsorted([3 / 6, 5 / 6], draws, side="right")
    return np.column_stack([ranked[:, 0], ranked[np.arange(len(ranked)), lucky]])
