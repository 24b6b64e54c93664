"""The default rules. docs/auto.md explains them, and tuning.py holds their constants."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from .. import tuning
from ..backends.device import Device
from ..backends.passes import as_float32
from ..config import Config
from ..graph.anchors import has_graph
from ..graph.far_clusters import far_clusters
from ..graph.islands import Archipelago
from ..graph.niches import Niches, find_niches
from ..graph.rows import GraphSource
from ..mixture.em import fit_em, initial_mixture, single_component
from ..mixture.model import MixtureModel, by_prototype, number_clusters, with_fence
from ..mixture.noise import uniform_probes, without_broad_noise
from ..mixture.parameters import Mixture
from ..mixture.pruning import bic_penalty
from ..mixture.splitting import split
from ..mixture.suitability import clusters_are_round
from ..mixture.valleys.linking import link_by_valleys
from ..parallel.job import Job
from ..parallel.rows import DistributedRows, Partition
from ..search.fitness import BallFitness
from ..search.generators import Generators, Purpose, generator
from ..search.niching import most_prominent, niche_leaders
from ..search.operators import Operator, isotropic_mutation, local_crossover
from ..search.pooling import pooled
from ..search.population import Population, join
from ..search.restarts import Restarts
from ..search.sample.drawing import Sample, draw_sample
from ..search.state import SearchState
from ..search.waves import Waves
from ..tree.growing import Clustering, grow_tree
from ..tree.routes import Linked, Route
from .caps import warn_if_crowded, warn_if_many_dropped, warn_if_undersampled
from .survey import survey_rows


class Auto:
    def __init__(self, rows: DistributedRows, config: Config) -> None:
        assert config.seed is not None
        self.rows, self.config, self.seed = rows, config, config.seed

        # The stages after the search work on a sample of all rows.
        rng = generator(config.seed, rows.partition.index, 0, Purpose.SAMPLE)
        self.survey = survey = survey_rows(rows, config, rng)
        sample, self.graph_rows, self.clumps = survey.sample, survey.drawn, survey.clumps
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
        total = round(tuning.POPULATION_FACTOR * math.sqrt(self.sample.shape[0]))
        total, self.generations = min(tuning.MAX_POPULATION, total), tuning.MAX_GENERATIONS
        if self.clumps or not survey.suits_mixture:
            total, self.generations = total // tuning.BRIEF_SEARCH, tuning.BRIEF_GENERATIONS
        each = max(-(-total // (config.islands or 1)), min(total, tuning.MIN_ISLAND))
        self.population = config.population or max(each, tuning.MIN_POPULATION)
        self.operators: dict[str, Operator] = {
            "crossover": local_crossover,
            "mutation": isotropic_mutation,
            "mean": self.fitness.mean_shift,
        }

    @property
    def migrants(self) -> int:
        return min(tuning.MAX_MIGRANTS, self.population // 2)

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
        return self.rows.lead(self._completed, pooled(search.islands, job, self._leaders))

    def refine(self, niches: Population) -> Mixture:
        """Where EM would be wasted, one component stands for all rows."""
        if not self.survey.suits_mixture:
            return self._single_component
        mixture = initial_mixture(niches.centers, niches.sigma2, self.sample.shape[0], self.box)
        penalty = bic_penalty(mixture.dimensions, self.merge_fitness.neighbors)
        mixture = fit_em(self.sample, mixture, penalty, self.probes)
        if not self.clumps:
            warn_if_crowded(mixture, len(niches), self._capacity)
        rng = self._generator(Purpose.SPLITTING)
        return split(self.sample, mixture, penalty, rng, clumps=self.clumps is not None)

    def link(self, mixture: Mixture) -> Linked:
        return self._linked(*self._routed(mixture))

    def scan(self, linked: Linked) -> Niches | None:
        rows, sample, config = self.rows, self.survey.sample, self.config
        if linked.route != Route.GRAPH or rows.shape[0] <= tuning.GRAPH_ROWS or sample.gridded:
            return None
        archipelago = Archipelago(rows, config.islands or 1, config.migrants != 0)
        return find_niches(archipelago, self.graph_rows, sample.ties, self._generator(Purpose.SCAN))

    def tree(
        self, linked: Linked, niches: Population, rare: Niches | None, device: Device
    ) -> Clustering:
        sample, copies = self.survey.sample, self.survey.copies
        source = GraphSource(self.rows, sample, self.graph_rows, copies, niches.centers, rare)
        rng = self._generator(Purpose.GRAPH)
        if found := grow_tree(linked, source, self.config, self.survey.min_size, device, rng):
            return found
        assert isinstance(linked.model, MixtureModel)
        fitted = linked.model.mixture.subset(~np.isin(linked.model.cluster, linked.piled))
        linked = self._linked(*self._for_graph(fitted))
        return self.tree(linked, niches, self.scan(linked), device)

    @property
    def _capacity(self) -> int:
        """The niches that the merge keeps."""
        return max(tuning.MAX_POPULATION, self.population)

    def _leaders(self, islands: Sequence[Population]) -> Population:
        leaders = niche_leaders(join(islands), self.merge_fitness.niche_factor)
        return most_prominent(leaders, self._capacity)

    def _completed(self, niches: Population | None) -> Population:
        """The islands' niches, scored on all shards, and those that they had no room for."""
        assert niches is not None
        if self.rows.partition.sharded:
            niches = self._leaders([self.merge_fitness.rescore(niches)])
        if not self.clumps:
            return niches
        warn_if_undersampled(self.clumps.typical, self.survey.sample.drawn, self.rows.shape[0])
        waves = Waves(self.sample, self.merge_fitness, self.clumps)
        return waves.extend(niches, self._generator(Purpose.WAVES))

    @cached_property
    def _single_component(self) -> Mixture:
        return single_component(self.graph_rows, self.sample.shape[0], self.box)

    def _generator(self, purpose: Purpose) -> Generator:
        return generator(self.seed, 0, 0, purpose)

    def _fitness(self, sample: Sample) -> BallFitness:
        n_rows = sample.rows.shape[0]
        fewest = min(tuning.MIN_NEIGHBORS, max(2, n_rows // 4))
        usual = tuning.NEIGHBOR_FACTOR * math.sqrt(n_rows * sample.drawn / self.rows.shape[0])
        if self.clumps:  # a ball must fit inside one
            usual = min(usual, max(self.clumps.small, tuning.MIN_CLUMP_NEIGHBORS))
            fewest = min(fewest, tuning.MIN_CLUMP_NEIGHBORS)
        return BallFitness(sample.rows, int(np.count_nonzero(self.box)), max(fewest, usual), fewest)

    def _linked(self, mixture: Mixture, cluster: ndarray, route: Route) -> Linked:
        """The mixture's clusters, and one for each pile or rare cluster that lies in none."""
        if route != Route.GRAPH and not self.config.min_cluster_size:
            warn_if_many_dropped(mixture, cluster, self.rows.shape[0], self.survey.min_size)
        mixture = replace(mixture, centers=as_float32(mixture.centers))
        model = with_fence(
            MixtureModel(mixture, cluster, self.config.noise == "label"), self.sample
        )
        model, points = self._with_piles(model)
        model, owned = number_clusters(self.rows, model, self.survey.min_size)
        centers, sigma2 = self._far_clusters(model, owned, route)
        if len(centers):
            model, points = model.with_clusters(centers, sigma2), np.vstack([points, centers])
            model, owned = number_clusters(self.rows, model, self._rare_size)
        piled = {point.tobytes() for point in points}
        own = [center.tobytes() in piled for center in model.centers] if piled else []
        return Linked(model, owned, route, np.unique(model.cluster[own]))

    def _routed(self, mixture: Mixture) -> tuple[Mixture, ndarray, Route]:
        """The valley tests' clusters stand if the rows are thin, or in several round clusters.
        Otherwise the graph will decide, and the mixture only says which rows are noise.
        """
        fits = False
        if self.survey.suits_mixture:
            mixture, cluster, thin = self._by_valleys(mixture)
            if thin or not has_graph(len(self.graph_rows)):
                return mixture, cluster, Route.VALLEYS
            distinct = self.clumps is not None and self.clumps.contrast >= tuning.DISTINCT_CONTRAST
            distinct &= cluster.max() >= tuning.FEW_CLUSTERS  # the graph does better on fewer
            if (fits := distinct or self._is_round(mixture, cluster)) and cluster.any():
                return mixture, cluster, Route.ROUND
        return self._for_graph(mixture, fits)

    def _for_graph(self, mixture: Mixture, fits: bool = False) -> tuple[Mixture, ndarray, Route]:
        mixture = mixture if fits or self.survey.shape.noisy else self._single_component
        return mixture, np.zeros(len(mixture), np.int32), Route.GRAPH

    def _by_valleys(self, mixture: Mixture) -> tuple[Mixture, ndarray, bool]:
        """A broad component over several clusters is noise. Over one, it is that cluster's tail."""
        clumps, tied = self.clumps is not None, self.survey.sample.ties is not None
        link = partial(link_by_valleys, self.sample, clumps=clumps, tied=tied)
        if narrow := without_broad_noise(mixture):
            cluster, thin = link(narrow)
            if cluster.any():
                return narrow, cluster, thin
        return mixture, *link(mixture)

    def _with_piles(self, model: MixtureModel) -> tuple[MixtureModel, ndarray]:
        """With a cluster for each pile that lies apart or in the noise. Also their points."""
        if not (piles := self.survey.sample.piles):
            return model, model.centers[:0]
        labelling = replace(model, labels_noise=True).label(self.rows.local.with_rows(piles.points))
        own = piles.apart | (labelling.labels < 0)
        return model.with_clusters(piles.points[own], piles.radius2[own]), piles.points[own]

    def _far_clusters(
        self, model: MixtureModel, owned: ndarray, route: Route
    ) -> tuple[ndarray, ndarray]:
        """Those among the model's noise. On the graph's route, that is the background alone."""
        rows, sample = self.rows, self.survey.sample
        if sample.drawn >= rows.shape[0] or sample.gridded:
            return model.centers[:0], np.empty(0)
        if route == Route.GRAPH or not model.labels_noise:
            far2 = model.far2 * (route != Route.GRAPH)
            owned = rows.tip_counts(by_prototype(replace(model, labels_noise=True), far2))
        noise, rng = rows.shape[0] - int(owned.sum()), self._generator(Purpose.FAR_CLUSTERS)
        return far_clusters(model, rows, noise, self._rare_size, sample.ties, rng)

    @property
    def _rare_size(self) -> int:
        return tuning.rare_cluster_size(self.survey.min_size, self.config)

    def _is_round(self, mixture: Mixture, cluster: ndarray) -> bool:
        rows, rng = self.graph_rows, self._generator(Purpose.ROUNDNESS)
        labels = MixtureModel(mixture, cluster, True).label(self.rows.local.with_rows(rows)).labels
        return clusters_are_round(rows, labels, mixture.dimensions, rng)
