"""The default rules. docs/auto.md explains them, and tuning.py holds their constants."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from .. import graph_tuning, tuning
from ..backends.device import Device
from ..backends.passes import as_float32
from ..config import Config
from ..linking.graph import has_graph
from ..linking.graph_linking import GraphSource, graph_levels
from ..linking.hierarchy import Clustering, Linked
from ..linking.valley_linking import link_by_valleys
from ..mixture.em import fit_em, initial_mixture, single_component
from ..mixture.model import MixtureModel, number_clusters
from ..mixture.noise import uniform_probes, without_broad_noise
from ..mixture.parameters import Mixture
from ..mixture.pruning import bic_penalty
from ..mixture.splitting import split
from ..mixture.suitability import LocalShape, clusters_are_round, local_shape
from ..parallel.job import Job
from ..parallel.rows import DistributedRows, Partition
from ..preprocess.sampling import Sample, draw_sample, gather_rows
from ..search.fitness import BallFitness
from ..search.generators import Generators, Purpose, generator
from ..search.niching import most_prominent, niche_leaders
from ..search.operators import Operator, isotropic_mutation, local_crossover
from ..search.population import Population, join
from ..search.restarts import Restarts
from ..search.state import SearchState


class Auto:
    def __init__(self, rows: DistributedRows, config: Config) -> None:
        assert config.seed is not None
        self.rows, self.config, self.seed = rows, config, config.seed
        n_rows = rows.shape[0]
        self.min_size = tuning.min_cluster_size(n_rows, config)
        size = tuning.sample_size(n_rows, config)

        # The stages after the search work on a sample of all rows.
        rng = generator(config.seed, rows.partition.index, 0, Purpose.SAMPLE)
        sample = draw_sample(rows, size, rng)
        self.sample, self.box = sample.rows, sample.high - sample.low
        self.probes = rows.local.with_rows(uniform_probes(sample.low, sample.high, rng))
        self.graph_rows = gather_rows(
            sample.rows, graph_tuning.GRAPH_ROWS, self._generator(Purpose.GRAPH_ROWS)
        )
        self.merge_fitness = self.fitness = self._fitness(sample)
        if rows.partition.sharded:  # an island has only its rank's rows, so it samples those
            sample = draw_sample(DistributedRows(rows.for_islands(), Partition()), size, rng)
            self.fitness = self._fitness(sample)

        self.searched = sample.rows.local
        self.restarts = Restarts(self.fitness, self.searched)
        self.niche_factor = self.fitness.niche_factor
        usual = round(tuning.POPULATION_FACTOR * math.sqrt(self.sample.shape[0]))
        usual = min(tuning.MAX_POPULATION, max(tuning.MIN_POPULATION, usual))
        self.population = config.population or usual
        self.generations = tuning.MAX_GENERATIONS
        self.migrants = min(tuning.MAX_MIGRANTS, self.population // 2)
        self.operators: dict[str, Operator] = {
            "crossover": local_crossover,
            "mutation": isotropic_mutation,
            "mean": self.fitness.mean_shift,
        }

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

    def merge(self, search: SearchState, job: Job) -> Population:
        return self.rows.lead(self._merge, search.islands)

    def _merge(self, islands: Sequence[Population]) -> Population:
        """One island at a time, so that the work does not grow as the square of their number."""
        most = min(max(tuning.MAX_POPULATION, self.population), tuning.MAX_NICHES)
        merged = islands[0][:0]
        for island in islands:
            if self.merge_fitness is not self.fitness:
                island = self.merge_fitness.rescore(niche_leaders(island, self.niche_factor))
            leaders = niche_leaders(join([merged, island]), self.merge_fitness.niche_factor)
            merged = most_prominent(leaders, most)
        return merged

    def refine(self, niches: Population) -> Mixture:
        """Where EM would be wasted, one component stands for all rows."""
        if not any(self._local_shape):
            return self._single_component()
        mixture = initial_mixture(niches.centers, niches.sigma2, self.sample.shape[0], self.box)
        penalty = bic_penalty(mixture.dimensions, self.merge_fitness.neighbors)
        mixture = fit_em(self.sample, mixture, penalty, self.probes)
        return split(self.sample, mixture, penalty, self._generator(Purpose.SPLITTING))

    def link(self, mixture: Mixture) -> Linked:
        """The valley tests' clusters are final if the rows are thin, or in several round clusters.
        Otherwise the graph will decide, and the mixture only says which rows are noise.
        """
        cluster, trusted, final, fits = np.zeros(1, np.int32), False, False, False
        if any(self._local_shape):
            mixture, cluster, thin = self._by_valleys(mixture)
            trusted = thin or not has_graph(len(self.graph_rows))
            fits = trusted or self._is_round(mixture, cluster)
            final = trusted or (fits and bool(cluster.any()))
        if not fits and not self._local_shape.noisy:
            mixture = self._single_component()
        model = MixtureModel(
            replace(mixture, centers=as_float32(mixture.centers)),
            cluster if final else np.zeros(len(mixture), np.int32),
            labels_noise=self.config.noise == "label",
        )
        return Linked(*number_clusters(self.rows, model, self.min_size), final, thin=trusted)

    def levels(self, linked: Linked, niches: Population, device: Device) -> Clustering:
        source = GraphSource(self.rows, self.sample, self.graph_rows, niches.centers, 0)
        rng = self._generator(Purpose.GRAPH)
        return graph_levels(linked, source, self.config, self.min_size, device, rng)

    @cached_property
    def _local_shape(self) -> LocalShape:
        if not has_graph(len(self.graph_rows)):  # then there is only the mixture
            return LocalShape(thin_or_round=True, noisy=False)
        rng = self._generator(Purpose.SUITABILITY)
        return local_shape(self.graph_rows, self.rows.local, self.fitness.dimensions, rng)

    def _single_component(self) -> Mixture:
        return single_component(self.graph_rows, self.sample.shape[0], self.box)

    def _generator(self, purpose: Purpose) -> Generator:
        return generator(self.seed, 0, 0, purpose)

    def _fitness(self, sample: Sample) -> BallFitness:
        n_rows = sample.rows.shape[0]
        fewest = min(tuning.MIN_NEIGHBORS, max(2, n_rows // 4))
        usual = tuning.NEIGHBOR_FACTOR * math.sqrt(n_rows * sample.drawn / self.rows.shape[0])
        return BallFitness(sample.rows, int(np.count_nonzero(self.box)), max(fewest, usual), fewest)

    def _by_valleys(self, mixture: Mixture) -> tuple[Mixture, ndarray, bool]:
        """A broad component over several clusters is noise. Over one, it is that cluster's tail."""
        if narrow := without_broad_noise(mixture):
            cluster, thin = link_by_valleys(self.sample, narrow)
            if cluster.any():
                return narrow, cluster, thin
        return mixture, *link_by_valleys(self.sample, mixture)

    def _is_round(self, mixture: Mixture, cluster: ndarray) -> bool:
        rows, rng = self.graph_rows, self._generator(Purpose.ROUNDNESS)
        labels = MixtureModel(mixture, cluster, True).label(self.rows.local.with_rows(rows)).labels
        return clusters_are_round(rows, labels, mixture.dimensions, rng)
