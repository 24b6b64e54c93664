"""Niching: which individuals stand for the same cluster, and which of them leads."""

import numpy as np
from numpy import ndarray

from ..utils.geometry import distances2
from .population import Population

BLOCK = 256  # individuals compared at once, which bounds memory in a large merged population


def same_niche(a: Population, b: Population, factor: float) -> ndarray:
    """True, in shape (a, b), where d² < factor * the smaller of the two scales."""
    return distances2(a.centers, b.centers) < factor * np.minimum.outer(a.sigma2, b.sigma2)


def find_niches(population: Population, factor: float) -> tuple[ndarray, ndarray]:
    """Fittest first, each individual joins the first leader within reach, or becomes a leader.

    Returns the leaders' indices by falling fitness, and each individual's place in that list.
    """
    order = np.argsort(-population.fitness, kind="stable")
    leaders: list[int] = []
    niche = np.empty(len(population), np.intp)
    for start in range(0, len(order), BLOCK):
        block = order[start : start + BLOCK]
        if leaders:
            near = same_niche(population[block], population[np.array(leaders)], factor)
            niche[block] = near.argmax(axis=1)
            block = block[~near.any(axis=1)]
        members = population[block]
        near = same_niche(members, members, factor)
        np.fill_diagonal(near, True)
        free = np.ones(len(block), bool)
        for index, member in enumerate(block.tolist()):
            if free[index]:
                joining = near[index] & free
                niche[block[joining]] = len(leaders)
                free ^= joining
                leaders.append(member)
    return np.array(leaders, np.intp), niche


def niche_leaders(population: Population, factor: float) -> Population:
    """The fittest individual of each niche, best first."""
    return population[find_niches(population, factor)[0]]


def prominence(leaders: Population) -> ndarray:
    """Each leader's d² to the nearest fitter one, in units of its own scale.

    It is large for the peak of a cluster, however small or sparse, and small on a slope or in
    noise. `leaders` come best first.
    """
    nearest = np.empty(len(leaders))
    for start in range(0, len(leaders), BLOCK):
        stop = start + BLOCK
        d2 = distances2(leaders.centers[start:stop], leaders.centers[:stop])
        d2[:, start:][np.triu_indices(len(d2))] = np.inf
        nearest[start:stop] = d2.min(axis=1)
    return nearest / leaders.sigma2


def most_prominent(leaders: Population, count: int) -> Population:
    """At most `count` of the leaders, still best first."""
    if len(leaders) <= count:
        return leaders
    return leaders[np.sort(np.argsort(-prominence(leaders), kind="stable")[:count])]
