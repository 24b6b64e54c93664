"""Rules that need no tuning. docs/method.md gives the reason for each."""

import math
from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from ..backends.passes import Passes
from ..config import Config
from ..linking.agglomeration import link
from ..mixture.background import background_of
from ..mixture.broad_noise import without_backdrop
from ..mixture.em import first_fit, refine, update
from ..mixture.model import Model
from ..mixture.parameters import Fit
from ..mixture.pruning import price
from ..mixture.splitting import split
from ..parallel.communicator import Communicator
from ..parallel.rows import Holding
from ..preprocess.preparation import Box
from ..preprocess.sampling import Sample, draw_sample
from ..search.fitness import BallFitness
from ..search.generators import Purpose, Streams, stream
from ..search.niching import most_prominent, niche_leaders
from ..search.operators import Operator, local_crossover, round_mutation
from ..search.population import Population, join
from ..search.restarts import Renewal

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


def sample_size(n_rows: int, config: Config) -> int:
    sought = min(least_size(n_rows, config), math.sqrt(n_rows) / 8)
    return min(n_rows, max(LEAST_SAMPLE, int(SEEN_ROWS * n_rows / sought)))


def least_size(n_rows: int, config: Config) -> int:
    return config.min_cluster_size or max(LEAST_CLUSTER, math.isqrt(n_rows) // 8)


class Auto:
    def __init__(self, holding: Holding, box: Box, config: Config) -> None:
        assert config.seed is not None
        self.whole, self.config, self.seed = holding.whole, config, config.seed
        n_rows, sharers = holding.whole.shape[0], holding.sharers
        self.least_size, size = least_size(n_rows, config), sample_size(n_rows, config)

        # Refinement sees a sample of all rows, to which each sharer gives its part.
        rng = stream(config.seed, sharers.rank, 0, Purpose.SAMPLE)
        drawn = draw_sample(
            holding.local, -(-size * holding.local.shape[0] // n_rows), rng, sharers
        )
        self.sample = holding.pooled(drawn.mine)
        self.polish = size < n_rows and drawn.repeats < REPEATS_IGNORED
        self.background = background_of(drawn, rng)
        self.overall = self.fitness = self._fitness(self.sample, drawn)
        if holding.sharded:  # an island has only its rank's rows, so it sees as many of those
            drawn = draw_sample(holding.searched, size, rng, Communicator())
            self.fitness = self._fitness(drawn.mine, drawn)

        self.searched = drawn.mine
        self.renewal = Renewal(self.fitness, self.searched)
        self.niche_factor = self.fitness.niche_factor
        self.population = config.population or min(
            MOST_POPULATION, max(16, round(8 * math.sqrt(self.sample.shape[0])))
        )
        self.generations = MOST_GENERATIONS
        self.migrants = min(MOST_MIGRANTS, self.population // 2)
        self.operators: dict[str, Operator] = {
            "crossover": local_crossover,
            "mutation": round_mutation,
            "mean": self.fitness.move_to_mean,
        }

    def start(self, streams: Streams) -> Population:
        centers = self.searched.take(streams.integers(streams.everyone, self.searched.shape[0]))
        guess = np.full(len(centers), np.square(self.background.widths).sum() / 64)
        return self.fitness.measure(centers, np.full(len(centers), self.fitness.mass), guess)

    def score(self, centers: ndarray, parents: Population) -> Population:
        return self.fitness.score(centers, parents)

    def rescore(self, immigrants: Population) -> Population:
        return self.fitness.rescore(immigrants)

    def emigrants(self, island: Population, count: int) -> Population:
        return most_prominent(niche_leaders(island, self.niche_factor), count)

    def merge(self, islands: Sequence[Population]) -> Population:
        """One island at a time, so that the work does not grow as the square of their number."""
        most, merged = min(max(MOST_POPULATION, self.population), MOST_PROTOTYPES), islands[0][:0]
        for island in islands:
            if self.overall is not self.fitness:
                island = self.overall.rescore(niche_leaders(island, self.niche_factor))
            leaders = niche_leaders(join([merged, island]), self.overall.niche_factor)
            merged = most_prominent(leaders, most)
        return merged

    def refine(self, niches: Population) -> Model:
        fit = first_fit(niches.centers, niches.sigma2, self.sample.shape[0], self.background)
        cost = price(fit.columns, self.overall.mass) / self.config.resolution
        fit = refine(self.sample, fit, cost)
        fit = split(self.sample, fit, cost, stream(self.seed, 0, 0, Purpose.SPLITTING))
        fit, cluster = self._linked(fit)
        if self.polish:
            fit = update(self.whole, fit)[0]
        mixture, sigma2 = fit.mixture(), fit.variance * fit.columns
        terms = mixture.offset, mixture.rate, mixture.background
        labels_noise = self.config.noise == "label"
        return Model(mixture.centers, sigma2, fit.rows / sigma2, cluster, *terms, labels_noise)

    def _fitness(self, rows: Passes, sample: Sample) -> BallFitness:
        least_mass = min(LEAST_MASS, max(2, rows.shape[0] // 4))
        mass = max(least_mass, 0.5 * math.sqrt(rows.shape[0] * sample.drawn / self.whole.shape[0]))
        columns = int(np.count_nonzero(self.background.widths))
        return BallFitness(rows, columns, mass, least_mass, FIRST_RATES)

    def _linked(self, fit: Fit) -> tuple[Fit, ndarray]:
        """What lies under several clusters is noise. Under one, it is that cluster's own halo."""
        if clear := without_backdrop(fit):
            cluster = link(self.sample, clear, self.config.resolution)
            if cluster.any():
                return clear, cluster
        return fit, link(self.sample, fit, self.config.resolution)
