"""Restarts an island's surplus members on rows that none of its niches explain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.passes import Backend, by_distance
from .fitness import BallFitness
from .niching import find_niches, most_prominent, niche_leaders, prominence, same_niche
from .population import Population, join

PERIOD, PHASE = 5, 2  # by default, renewals follow the landing of migrants at once
SETTLING = 3  # generations that a restarted member needs before the search may end
RESTART_SHARE = 0.25  # of an island, restarted even if no niche is crowded
ANCHOR = 2.0  # the prominence from which a niche counts as explaining its rows
PEAK = 16.0  # a leader this many squared niche radii from any fitter one is a peak
LEAST_RENEWALS = 2
STALLED = 1.05
SHELLS = 16
MOST_HEARD = 256
CEDED = 8.0  # squared niche radii within which a peer's fitter member stands for one's own


@dataclass(frozen=True)
class Survey:
    island: Population
    anchors: Population
    surplus: ndarray
    peaks: int  # a rough count of the clusters that the island knows


@dataclass(frozen=True)
class Renewal:
    fitness: BallFitness
    sample: Backend  # the rows that it scores on

    def due(self, generation: int, last: int) -> bool:
        return generation % PERIOD == PHASE and generation + SETTLING <= last

    def exhausted(self, peaks: Sequence[int]) -> bool:
        """Whether the last renewal found next to nothing, given the peaks at each survey."""
        return len(peaks) > LEAST_RENEWALS and peaks[-1] <= STALLED * max(peaks[:-1])

    def remember(self, immigrants: Population) -> Population:
        """What an island keeps in mind of all that has reached it, admitted or not."""
        return most_prominent(niche_leaders(immigrants, self.fitness.niche_factor), MOST_HEARD)

    def survey(self, island: Population, heard: Population) -> Survey:
        """An island short of room cedes what a peer holds as well, so islands divide the work."""
        factor, room = self.fitness.niche_factor, int((1 - RESTART_SHARE) * len(island))
        leaders = find_niches(island, factor)[0]
        height = prominence(island[leaders])
        ranked = np.argsort(-height, kind="stable")
        if len(heard) and len(leaders) > room:
            mine = island[leaders[ranked]]
            held = same_niche(mine, heard, CEDED * factor) & (
                mine.fitness[:, None] <= heard.fitness
            )
            ranked = ranked[~held.any(axis=1)]
        kept = ranked[:room]
        anchors = join([island[leaders[kept[height[kept] > ANCHOR]]], heard])
        if len(heard):
            height = prominence(niche_leaders(join([heard, island[leaders]]), factor))
        return Survey(
            island,
            anchors,
            surplus=np.setdiff1d(np.arange(len(island)), leaders[kept]),
            peaks=int(np.count_nonzero(height > max(ANCHOR, PEAK * factor))),
        )

    def renew(self, survey: Survey, rng: Generator) -> Population:
        fitness, anchors = self.fitness, survey.anchors
        owner, d2 = self.sample.cheapest(by_distance(anchors.centers))
        ratio, least = d2 / anchors.sigma2[owner], fitness.least_mass
        rows, alike = unexplained_rows(
            owner, ratio, fitness.columns, least, len(survey.surplus), rng
        )
        # A ball must fit inside the cluster that it is to find: few rows alike mean a small one.
        most = np.clip(alike / 2, least, fitness.mass)
        mass = least * (most / least) ** rng.random(len(rows))
        guess = np.maximum(d2[rows], anchors.radius2[owner[rows]])
        newborn = fitness.measure(self.sample.take(rows), mass, guess)
        return survey.island.replaced(survey.surplus, newborn)


def unexplained_rows(
    owner: ndarray, ratio: ndarray, columns: int, least: float, count: int, rng: Generator
) -> tuple[ndarray, ndarray]:
    """Draw rows that known niches explain badly, and say how many rows are like each.

    Rows are grouped by their nearest niche, `owner`, and by shells of `ratio`, their d² over that
    niche's scale. Every group of `least` rows or more is equally likely. So a big known cluster
    or a wide background counts little, and a small cluster that has a shell to itself counts much.
    """
    # A shell is about as thick as the spread of log d² within one round cluster.
    thickness = min(math.log(2), 3 * math.sqrt(2 / columns))
    shell = np.clip(np.log(np.maximum(ratio, 1)) / thickness, 0, SHELLS - 1).astype(np.int32)
    group = owner * SHELLS + shell
    sizes = np.bincount(group)
    chance = np.minimum(sizes / least, 1) ** 2 / np.maximum(sizes, 1)
    chance[::SHELLS] *= 0.01  # the innermost shell is the niche itself
    ladder = np.cumsum(chance[group])
    # Evenly spaced draws, so that a row is rarely drawn twice.
    rows = np.searchsorted(ladder, (np.arange(count) + rng.random()) * (ladder[-1] / count))
    rows = np.minimum(rows, len(ladder) - 1)
    return rows, sizes[group[rows]]
