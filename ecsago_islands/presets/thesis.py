"""ECSAGO as published: Tamayo's 2025 thesis, sections 2.3 and 3."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from ..backends.device import Device
from ..backends.passes import Passes
from ..config import Config
from ..mixture.model import NearestModel, number_clusters, with_fence
from ..parallel.job import Job
from ..parallel.rows import DistributedRows
from ..search.generators import Generators
from ..search.niching import niche_leaders
from ..search.operators import Operator, gaussian_mutation, linear_crossover
from ..search.pooling import pooled
from ..search.population import Population, join
from ..search.state import SearchState
from ..tree.growing import Clustering, ward_tree
from ..tree.routes import Linked, Route

POPULATION = 200
GENERATIONS = 30
MIGRANTS = 16
CLIMB_STEPS = 10
JUDGED_ROWS = 1 << 15


class Thesis:
    restarts = None

    def __init__(self, rows: DistributedRows, diagonal2: float, config: Config) -> None:
        self.rows, self.searched, self.config = rows, rows.for_islands(), config
        self.population = config.population or POPULATION
        self.generations = GENERATIONS
        self.migrants = MIGRANTS
        self.niche_factor = config.niche_factor
        self.operators: dict[str, Operator] = {
            "crossover": linear_crossover,
            "mutation": gaussian_mutation,
        }
        self.largest = max(diagonal2, 1.0) / 40  # only rows that are all alike span less
        self.smallest = self.largest / 100
        # exp(-d² / 2s²) passes the threshold exactly when d² < reach * s².
        self.reach = -2 * math.log(config.weight_threshold)

    def start(self, rngs: Generators) -> Population:
        centers = self.searched.take(rngs.integers(rngs.everyone, self.searched.shape[0]))
        return self.measure(self.searched, centers, np.full(len(centers), self.largest / 10))

    def score(self, centers: ndarray, parents: Population) -> Population:
        return self.measure(self.searched, centers, parents.sigma2)

    def rescore(self, immigrants: Population) -> Population:
        return replace(self.score(immigrants.centers, immigrants), rates=immigrants.rates)

    def measure(self, rows: Passes, centers: ndarray, sigma2: ndarray) -> Population:
        sigma2, fitness = self.climb(rows, centers, sigma2)
        rates = np.full((len(centers), 2), 0.5)
        return Population(centers, sigma2, fitness, fitness * sigma2, self.reach * sigma2, rates)

    def climb(self, rows: Passes, centers: ndarray, sigma2: ndarray) -> tuple[ndarray, ndarray]:
        """Update each scale while its fitness rises. All who still climb share one pass."""
        sigma2, fitness = sigma2.copy(), np.zeros(len(centers))
        climbing = np.arange(len(centers))
        for _ in range(CLIMB_STEPS):
            sums = rows.ball_sums(centers[climbing], self.reach * sigma2[climbing])
            scale = np.clip(sums.d2 / np.maximum(sums.count, 1), self.smallest, self.largest)
            rose = sums.count / scale > fitness[climbing]
            moved = scale != sigma2[climbing]
            sigma2[climbing[rose]] = scale[rose]
            fitness[climbing[rose]] = (sums.count / scale)[rose]
            climbing = climbing[rose & moved]
            if not len(climbing):
                break
        return sigma2, fitness

    def emigrants(self, island: Population, count: int) -> Population:
        return niche_leaders(island, self.niche_factor)[:count]

    def merge(self, search: SearchState, job: Job) -> Population:
        return self.rows.lead(self._merge, pooled(search.islands, job, join))

    def _merge(self, everyone: Population | None) -> Population:
        assert everyone is not None
        if self.rows.partition.sharded:
            everyone = self.measure(self.rows, everyone.centers, everyone.sigma2)
        fit = everyone.fitness >= self.config.fitness_share * everyone.fitness.max()
        return niche_leaders(everyone[fit], self.niche_factor)

    def refine(self, niches: Population) -> NearestModel:
        """MDE, the maximal density estimator. A prototype that gets no weight stays as it was."""
        centers, sigma2, fitness = (
            niches.centers.copy(),
            niches.sigma2.copy(),
            niches.fitness.copy(),
        )
        for _ in range(self.config.mde_rounds):
            sums = self.rows.nearest_moments(centers, sigma2)
            alive = sums.weight > 0
            weight = sums.weight[alive]
            centers[alive] += sums.shift[alive] / weight[:, None]
            sigma2[alive] = np.clip(sums.d2[alive] / weight, self.smallest, self.largest)
            fitness = sums.weight / sigma2
        return NearestModel(centers, sigma2, fitness, np.arange(len(centers), dtype=np.int32))

    def link(self, refined: NearestModel) -> Linked:
        """Each prototype stays a cluster of its own."""
        model = with_fence(refined, self._some_rows)
        return Linked(*number_clusters(self.rows, model, 1), Route.THESIS)

    def scan(self, linked: Linked) -> None:
        return None

    def tree(self, linked: Linked, niches: Population, rare: object, device: Device) -> Clustering:
        return ward_tree(linked, self.rows, self._some_rows, self.config)

    @cached_property
    def _some_rows(self) -> Passes:
        """Evenly spaced. They show what is far from a prototype, and how firm a cluster is."""
        count = min(self.rows.shape[0], JUDGED_ROWS)
        return self.rows.spread(self.rows.take(np.arange(count) * self.rows.shape[0] // count))
