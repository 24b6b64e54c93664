"""Restarts an island's surplus individuals on rows that no known niche explains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.device import Backend
from ..backends.passes import Nearest
from .fitness import BallFitness
from .niching import find_niches, most_prominent, niche_leaders, prominence, same_niche
from .population import Population, join

RESTART_PERIOD, RESTART_PHASE = 5, 2  # by default they come just after migrants arrive
RESTART_SETTLING = 3  # generations that a restarted individual needs to climb
RESTART_SHARE = 0.25  # of an island restarts even if no niche is crowded, so it keeps exploring
MIN_RESTARTS = 2  # one may find nothing by chance
STALLED = 1.05  # a restart that adds fewer density peaks than this ends the search
EXPLAINING_PROMINENCE = 2.0  # a less prominent niche is on a slope or in noise
PEAK_PROMINENCE = 16.0  # squared niche radii from any fitter niche; nearer ones share a cluster
YIELD_DISTANCE = 8.0  # squared niche radii within which a peer's fitter niche is the same one
MAX_ARCHIVE = 256  # migrants that an island remembers, which bounds a restart's work
SHELLS = 16  # of distance around a niche; rows farther out are all alike unexplained
EXPLAINED_CHANCE = 0.01  # of restarting inside a known niche: low, but some row must be drawn


@dataclass(frozen=True)
class RestartPlan:
    island: Population
    known: Population  # the niches whose rows need no more searching
    surplus: ndarray  # the individuals to restart
    peaks: int  # a rough count of the clusters that the island knows


@dataclass(frozen=True)
class Restarts:
    fitness: BallFitness
    sample: Backend  # the rows that `fitness` scores on

    def due(self, generation: int, last: int) -> bool:
        on_time = generation % RESTART_PERIOD == RESTART_PHASE
        return on_time and generation + RESTART_SETTLING <= last

    def stalled(self, peaks: Sequence[int]) -> bool:
        """Whether the last restart found next to nothing, given the peaks before each."""
        return len(peaks) > MIN_RESTARTS and peaks[-1] <= STALLED * max(peaks[:-1])

    def archive(self, immigrants: Population) -> Population:
        """The niches that an island remembers of all its immigrants, admitted or not."""
        leaders = niche_leaders(immigrants, self.fitness.niche_factor)
        return most_prominent(leaders, MAX_ARCHIVE)

    def plan(self, island: Population, archive: Population) -> RestartPlan:
        """Keep the leaders of the most prominent niches, and restart everyone else.

        An island with more niches than room first gives up those in which a peer has a fitter
        individual. That is how migrating islands divide the search.
        """
        factor, room = self.fitness.niche_factor, int((1 - RESTART_SHARE) * len(island))
        leaders = find_niches(island, factor)[0]
        height = prominence(island[leaders])
        ranked = np.argsort(-height, kind="stable")
        if len(archive) and len(leaders) > room:
            mine = island[leaders[ranked]]
            near = same_niche(mine, archive, YIELD_DISTANCE * factor)
            ranked = ranked[~(near & (mine.fitness[:, None] <= archive.fitness)).any(axis=1)]
        kept = ranked[:room]
        known = join([island[leaders[kept[height[kept] > EXPLAINING_PROMINENCE]]], archive])
        if len(archive):
            height = prominence(niche_leaders(join([archive, island[leaders]]), factor))
        is_peak = height > max(EXPLAINING_PROMINENCE, PEAK_PROMINENCE * factor)
        surplus = np.setdiff1d(np.arange(len(island)), leaders[kept])
        return RestartPlan(island, known, surplus, int(np.count_nonzero(is_peak)))

    def apply(self, plan: RestartPlan, rng: Generator) -> Population:
        fitness, known, fewest = self.fitness, plan.known, self.fitness.min_neighbors
        owner, d2 = self.sample.assign(Nearest(known.centers))
        rows, alike = unexplained_rows(
            owner, d2 / known.sigma2[owner], fitness.dimensions, fewest, len(plan.surplus), rng
        )
        # A ball must fit inside the cluster that it is to find, and few rows alike mean a small
        # cluster. So the neighbour count is drawn log-uniformly, up to half of those rows.
        most = np.clip(alike / 2, fewest, fitness.neighbors)
        neighbors = fewest * (most / fewest) ** rng.random(len(rows))
        guess = np.maximum(d2[rows], known.radius2[owner[rows]])
        restarted = fitness.measure(self.sample.take(rows), neighbors, guess)
        return plan.island.replaced(plan.surplus, restarted)


def unexplained_rows(
    owner: ndarray, ratio: ndarray, dimensions: int, fewest: float, count: int, rng: Generator
) -> tuple[ndarray, ndarray]:
    """Draw `count` rows that known niches explain badly, and give the size of each one's group.

    Rows are grouped by their nearest niche, `owner`, and by shells of `ratio`, their d² over that
    niche's scale. Every group of `fewest` rows or more is equally likely. So a big known cluster
    or wide noise counts little, and a small cluster that has a shell to itself counts much.
    """
    # A shell is about as thick as the spread of log d² within one round cluster.
    thickness = min(math.log(2), 3 * math.sqrt(2 / dimensions))
    shell = np.log(np.maximum(ratio, 1)) / thickness
    group = owner * SHELLS + np.clip(shell, 0, SHELLS - 1).astype(np.int32)
    sizes = np.bincount(group)
    chance = np.minimum(sizes / fewest, 1) ** 2 / np.maximum(sizes, 1)
    chance[::SHELLS] *= EXPLAINED_CHANCE  # the innermost shell is the niche itself
    cumulative = np.cumsum(chance[group])
    # Systematic sampling, so that a row is rarely drawn twice.
    rows = np.searchsorted(cumulative, (np.arange(count) + rng.random()) * (cumulative[-1] / count))
    rows = np.minimum(rows, len(cumulative) - 1)
    return rows, sizes[group[rows]]
