"""What preset auto's islands work on, how large they are, and how they score and breed."""

import math
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ...config import Config
from ...mixture.noise import uniform_probes
from ...parallel.rows import DistributedRows, Partition
from ...search.count_estimate import MIN_COMPACT_NEIGHBORS
from ...search.fitness import MIN_NEIGHBORS, NEIGHBOR_FACTOR, BallFitness
from ...search.generators import Generators, Purpose, generator
from ...search.niching import most_prominent, niche_leaders
from ...search.operators import Operator, isotropic_mutation, local_crossover
from ...search.population import Population
from ...search.restarts import Restarts
from ...search.sample.drawing import Sample, draw_sample
from .survey import survey_rows

POPULATION_FACTOR = 8  # times √sample: with the usual ball, a few individuals cover each row
MIN_POPULATION, MAX_POPULATION = 16, 1024  # enough to mate; few enough to compare all pairs
MAX_GENERATIONS = 60  # a bound only, as stalled restarts usually end the search sooner
MAX_MIGRANTS = 128  # bounds a message, and the work of admitting it
MIN_ISLAND = 32  # individuals, when islands divide the population; fewer hardly mate
BRIEF_SEARCH = 8  # divides the population where the graph or the batches will find the clusters
BRIEF_GENERATIONS = 7  # of that search: by default, until the first migrants arrive


class AutoSearch:
    def __init__(self, rows: DistributedRows, config: Config) -> None:
        assert config.seed is not None
        self.rows, self.config, self.seed = rows, config, config.seed

        # The stages after the search work on a sample of all rows.
        rng = generator(config.seed, rows.partition.index, 0, Purpose.SAMPLE)
        self.survey = survey = survey_rows(rows, config, rng)
        sample, self.graph_rows, self.compact = survey.sample, survey.drawn, survey.compact
        self.sample, self.box = sample.rows, sample.high - sample.low
        self.probes = rows.local.with_rows(uniform_probes(sample.low, sample.high, rng))
        self.merge_fitness = self.fitness = self._fitness(sample)
        if rows.partition.sharded:  # an island has only its rank's rows, so it samples those
            own = DistributedRows(rows.for_islands(), Partition())
            sample = draw_sample(own, survey.size, rng, survey.min_size // rows.partition.count)
        self.searched = sample.rows.local
        self.fitness = replace(self._fitness(sample), sample=self.searched)

        self.restarts = Restarts(self.fitness, self.searched)
        self.niche_factor = self.fitness.niche_factor
        total = round(POPULATION_FACTOR * math.sqrt(self.sample.shape[0]))
        total, self.generations = min(MAX_POPULATION, total), MAX_GENERATIONS
        if self.compact or not survey.suits_mixture:
            total, self.generations = total // BRIEF_SEARCH, BRIEF_GENERATIONS
        each = max(-(-total // (config.islands or 1)), min(total, MIN_ISLAND))
        self.population = config.population or max(each, MIN_POPULATION)
        self.operators: dict[str, Operator] = {
            "crossover": local_crossover,
            "mutation": isotropic_mutation,
            "mean": self.fitness.mean_shift,
        }

    @property
    def migrants(self) -> int:
        return min(MAX_MIGRANTS, self.population // 2)

    def start(self, rngs: Generators) -> Population:
        centers = self.searched.take(rngs.integers(rngs.everyone, self.searched.shape[0]))
        guess = np.full(len(centers), np.square(self.box).sum() / 64)
        return self.fitness.measure(centers, np.full(len(centers), self.fitness.neighbors), guess)

    def score(self, centers: ndarray, parents: Population) -> Population:
        return self.fitness.score(centers, parents)

    def rescore(self, immigrants: Population) -> Population:
        return self.fitness.rescore(immigrants)

    def emigrants(self, island: Population, count: int) -> Population:
        return most_prominent(niche_leaders(island, self.niche_factor), count)

    def _fitness(self, sample: Sample) -> BallFitness:
        n_rows = sample.rows.shape[0]
        fewest = min(MIN_NEIGHBORS, max(2, n_rows // 4))
        usual = NEIGHBOR_FACTOR * math.sqrt(n_rows * sample.drawn / self.rows.shape[0])
        if self.compact:  # a ball must fit inside one
            usual = min(usual, max(self.compact.small, MIN_COMPACT_NEIGHBORS))
            fewest = min(fewest, MIN_COMPACT_NEIGHBORS)
        return BallFitness(sample.rows, int(np.count_nonzero(self.box)), max(fewest, usual), fewest)
