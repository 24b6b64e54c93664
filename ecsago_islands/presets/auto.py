"""Rules that need no tuning. docs/method.md gives the reason for each."""

import math
from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from ..backends.protocol import Backend
from ..config import Config
from ..data.preparation import Box
from ..data.sampling import draw_indices, without_repeats, without_strays
from ..evolution.operators import Operator, local_crossover, round_mutation
from ..evolution.population import Population, join
from ..evolution.streams import Purpose, Streams, stream
from ..niches.backdrop import without_backdrop
from ..niches.background import background_of
from ..niches.balls import BallFitness
from ..niches.extraction import most_prominent, niche_leaders
from ..niches.fit import Fit
from ..niches.linking import link
from ..niches.model import Model
from ..niches.pruning import price
from ..niches.refinement import first_fit, refine, update
from ..niches.renewal import Renewal
from ..niches.splitting import split

LEAST_SAMPLE = 1 << 15
SEEN_ROWS = 16  # rows that the sample should hold of the smallest cluster of interest
LEAST_CLUSTER = 5
LEAST_MASS = 8
MOST_POPULATION = 1024
MOST_PROTOTYPES = 8192  # MDE keeps a table of all pairs
MOST_GENERATIONS = 60
MOST_MIGRANTS = 128
FIRST_RATES = (0.2, 0.2, 0.6)
REPEATS_IGNORED = 0.01  # a larger share of repeated rows would bias a round over all rows


class Auto:
    def __init__(self, backend: Backend, box: Box, config: Config) -> None:
        assert config.seed is not None
        self.backend, self.config, self.seed = backend, config, config.seed
        n_rows = backend.shape[0]
        self.least_size = config.min_cluster_size or max(LEAST_CLUSTER, math.isqrt(n_rows) // 8)

        sought = min(self.least_size, math.sqrt(n_rows) / 8)
        size = max(LEAST_SAMPLE, int(SEEN_ROWS * n_rows / sought))
        rng = stream(config.seed, 0, 0, Purpose.SAMPLE)
        drawn = backend.take(draw_indices(n_rows, size, rng))
        rows, repeats = without_repeats(drawn, rng)
        rows = without_strays(rows)
        self.sample = backend if rows is drawn and size >= n_rows else backend.sibling(rows)
        self.polish = size < n_rows and repeats < REPEATS_IGNORED
        self.background = background_of(rows, backend, rng)

        least_mass = min(LEAST_MASS, max(2, len(rows) // 4))
        mass = max(least_mass, 0.5 * math.sqrt(len(rows) * len(drawn) / n_rows))
        columns = int(np.count_nonzero(self.background.widths))
        self.fitness = BallFitness(self.sample, columns, mass, least_mass, FIRST_RATES)
        self.renewal = Renewal(self.fitness)
        self.niche_factor = self.fitness.niche_factor
        self.population = config.population or min(
            MOST_POPULATION, max(16, round(8 * math.sqrt(len(rows))))
        )
        self.generations = MOST_GENERATIONS
        self.migrants = min(MOST_MIGRANTS, self.population // 2)
        self.operators: dict[str, Operator] = {
            "crossover": local_crossover,
            "mutation": round_mutation,
            "mean": self.fitness.move_to_mean,
        }

    def start(self, streams: Streams) -> Population:
        centers = self.sample.take(streams.integers(streams.everyone, self.sample.shape[0]))
        guess = np.full(len(centers), np.square(self.background.widths).sum() / 64)
        return self.fitness.measure(centers, np.full(len(centers), self.fitness.mass), guess)

    def score(self, centers: ndarray, parents: Population) -> Population:
        return self.fitness.score(centers, parents)

    def emigrants(self, island: Population, count: int) -> Population:
        return most_prominent(niche_leaders(island, self.niche_factor), count)

    def merge(self, islands: Sequence[Population]) -> Population:
        """One island at a time, so that the work does not grow as the square of their number."""
        most, merged = min(max(MOST_POPULATION, self.population), MOST_PROTOTYPES), islands[0][:0]
        for island in islands:
            merged = most_prominent(niche_leaders(join([merged, island]), self.niche_factor), most)
        return merged

    def refine(self, niches: Population) -> Model:
        fit = first_fit(niches.centers, niches.sigma2, self.sample.shape[0], self.background)
        cost = price(fit.columns, self.fitness.mass) / self.config.resolution
        fit = refine(self.sample, fit, cost)
        fit = split(self.sample, fit, cost, stream(self.seed, 0, 0, Purpose.SPLITTING))
        fit, cluster = self._linked(fit)
        if self.polish:
            fit = update(self.backend, fit)[0]
        mixture, sigma2 = fit.mixture(), fit.variance * fit.columns
        terms = mixture.offset, mixture.rate, mixture.background
        labels_noise = self.config.noise == "label"
        return Model(mixture.centers, sigma2, fit.rows / sigma2, cluster, *terms, labels_noise)

    def _linked(self, fit: Fit) -> tuple[Fit, ndarray]:
        """What lies under several clusters is noise. Under one, it is that cluster's own halo."""
        if clear := without_backdrop(fit):
            cluster = link(self.sample, clear, self.config.resolution)
            if cluster.any():
                return clear, cluster
        return fit, link(self.sample, fit, self.config.resolution)
