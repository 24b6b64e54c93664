"""The steady-state scheme: families of the minimal-generation-gap model, many at once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..jit import kernel
from .haea import Score, breed, crowd
from .operators import Operator
from .population import Population, join
from .streams import Streams

BLX_ALPHA = 0.5
COURTED = 1024  # individuals that one looks through for a mate, at most


def next_families(
    parents: Population, operators: Sequence[Operator], score: Score, streams: Streams
) -> Population:
    """Each pair breeds two children, and two of the four stay. No two families share a member,
    so all are scored in one batch. An individual with no mate takes a step of HAEA instead.
    """
    shuffled = np.lexsort((streams.uniform(streams.everyone), streams.everyone // streams.size))
    mate = pair_off(parents.centers, parents.radius2, shuffled, streams.size)
    single, paired = np.flatnonzero(mate < 0), np.flatnonzero(mate >= 0)
    centers = np.empty_like(parents.centers)
    centers[single], chosen = breed(parents, single, operators, streams)
    draws = streams.uniform(paired, centers.shape[1])
    centers[paired] = blend(parents.centers[paired], parents.centers[mate[paired]], draws)

    children = replace(score(centers, parents), rates=parents.rates)
    after = crowd(parents, children, single, chosen, streams)
    first = paired[paired < mate[paired]]
    couples = np.column_stack([first, mate[first]])
    families, everyone = np.hstack([couples, couples + len(parents)]), join([parents, children])
    kept = best_and_roulette(everyone.fitness[families], streams.uniform(first))
    return after.replaced(couples.ravel(), everyone[np.take_along_axis(families, kept, 1).ravel()])


@kernel
def pair_off(centers: ndarray, radius2: ndarray, order: ndarray, size: int) -> ndarray:
    """Each individual's mate, or -1. Mates lie in each other's ball, so a family keeps its niche.

    `order` lists islands of `size` end to end. Each takes the first free one that follows it.
    """
    mate = np.full(len(order), -1)
    for place, one in enumerate(order):
        for other in order[place + 1 : min(place + 1 + COURTED, (place // size + 1) * size)]:
            if mate[one] >= 0:
                break
            room = min(radius2[one], radius2[other]) if mate[other] < 0 else 0.0
            for column in range(centers.shape[1]):
                if room <= 0:
                    break
                room -= (centers[one, column] - centers[other, column]) ** 2
            if room > 0:
                mate[one], mate[other] = other, one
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
