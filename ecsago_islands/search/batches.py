"""Goes on with the search where there are more niches than the islands can hold.

In each batch, new individuals start on rows that no niche explains yet, and climb by mean shift.
A batch is as large as those rows call for, and the last is the one that finds next to nothing.
"""

import logging
import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.passes import NEAREST_ANCHORS, Anchors, Nearest
from ..parallel.rows import DistributedRows
from ..utils.geometry import squared_norms
from ..utils.pairs import pair_distances2
from .count_estimate import CompactClusters
from .fitness import BallFitness
from .population import Population, join

log = logging.getLogger(__name__)

BALLS_PER_START = 2  # balls' worth of unexplained rows to a new individual: about one cluster
MIN_BATCH = 256  # individuals; fewer would cost as much
BATCH_STEPS = 1  # of mean shift; EM does the rest
SPENT_BATCH = 0.001  # of the sample; a batch that explains no more is the last
MAX_NICHES = 1 << 17  # bounds the time and the memory of EM


@dataclass(frozen=True)
class Batches:
    """Call it inside `lead`, so that the ranks divide every pass."""

    sample: DistributedRows
    fitness: BallFitness
    compact: CompactClusters

    def extend(self, niches: Population, rng: Generator) -> Population:
        """`niches` and all that the batches find."""
        unexplained = ~self._explained(niches, np.median(niches.sigma2))
        each = max(BALLS_PER_START * self.fitness.neighbors, self.compact.small)
        while len(rows := np.flatnonzero(unexplained)):
            size = min(max(round(len(rows) / each), MIN_BATCH), len(rows), MAX_NICHES)
            starts = self.sample.take(np.sort(rng.choice(rows, size, replace=False)))
            added = self._distinct(self._climbed(starts), niches)
            niches = join([niches, added])
            if len(niches) > MAX_NICHES:
                log.warning(
                    f"the search stopped at its limit of {MAX_NICHES:,} niches, so some "
                    "clusters are merged or left as noise. Raise --min-cluster-size to look for "
                    "larger ones, or cluster parts of the rows by themselves"
                )
                return niches[:MAX_NICHES]
            if len(added):
                unexplained &= ~self._explained(added, np.median(niches.sigma2))
            if len(rows) - unexplained.sum() <= SPENT_BATCH * len(unexplained):
                break
        return niches

    def _explained(self, niches: Population, usual_sigma2: float) -> ndarray:
        """A ball over several clusters is near to all rows, so none counts as wider than usual."""
        dimensions, k = self.fitness.dimensions, self.fitness.neighbors
        # A ball holds the innermost share of its cluster, whose log d² is so many deviations low.
        share, normal = k / self.compact.small, NormalDist()
        low = normal.pdf(normal.inv_cdf(share)) / share if share < 1 else 0
        # Three deviations more, about a mean of k other rows.
        reach = math.exp((low + 3) * math.sqrt(2 / dimensions)) * (k + 1) / (k - 1)
        owner, d2 = self.sample.assign(Nearest(niches.centers))
        return d2 < (reach * np.minimum(niches.sigma2, usual_sigma2))[owner]

    def _climbed(self, starts: ndarray) -> Population:
        fitness, each = self.fitness, np.ones(len(starts))
        found = fitness.measure(starts, fitness.neighbors * each, self.compact.radius2 * each)
        for _ in range(BATCH_STEPS):
            steps = fitness.mean_steps(found.centers, found.radius2)
            guess = np.maximum(found.radius2 - squared_norms(steps), found.radius2 / 2)
            found = fitness.measure(found.centers + steps, found.neighbors, guess)
        return found

    def _distinct(self, new: Population, known: Population) -> Population:
        """Those that share no niche with a known one, or with a fitter new one.

        Each is compared only with its nearest few, which the device finds.
        """
        order = np.argsort(-new.fitness, kind="stable")
        everyone = join([known, new[order]])
        if len(everyone) < NEAREST_ANCHORS:
            return new
        own = np.arange(len(known), len(everyone))
        anchors = Anchors(everyone.centers, np.array([0, len(everyone)]))
        nearest = self.sample.spread(everyone.centers[len(known) :]).anchor_weights(anchors)[0]
        place, rank = np.nonzero(nearest < own[:, None])
        a, b = own[place], nearest[place, rank].astype(np.intp)
        reach2 = self.fitness.niche_factor * np.minimum(everyone.sigma2[a], everyone.sigma2[b])
        return everyone[np.setdiff1d(own, a[pair_distances2(everyone.centers, a, b) < reach2])]
