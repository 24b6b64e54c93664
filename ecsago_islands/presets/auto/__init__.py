"""The default rules, stage by stage. docs/method.md explains them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ... import sizing
from ...backends.device import Device
from ...backends.passes import as_float32
from ...graph.islands import Archipelago
from ...graph.niches import Niches, find_niches
from ...graph.rows import GraphSource
from ...mixture.em import fit_em, initial_mixture
from ...mixture.model import MixtureModel
from ...mixture.parameters import Mixture
from ...mixture.pruning import bic_penalty
from ...mixture.splitting import split
from ...parallel.job import Job
from ...search.batches import Batches
from ...search.generators import Purpose, generator
from ...search.niching import most_prominent, niche_leaders
from ...search.pooling import pooled
from ...search.population import Population, join
from ...search.state import SearchState
from ...tree.growing import Clustering, grow_tree
from ...tree.regions import find_regions
from ...tree.routes import Linked, Route
from .caps import warn_if_crowded, warn_if_many_dropped, warn_if_undersampled
from .routes import choose_route, graph_route
from .search import MAX_POPULATION, AutoSearch


class Auto(AutoSearch):
    def merge(self, search: SearchState, job: Job) -> Population:
        return self.rows.lead(self._completed, pooled(search.islands, job, self._leaders))

    def refine(self, niches: Population) -> Mixture:
        """Where EM would be wasted, one component stands for all rows."""
        if not self.survey.suits_mixture:
            return self.survey.single_component
        mixture = initial_mixture(niches.centers, niches.sigma2, self.sample.shape[0], self.box)
        penalty = bic_penalty(mixture.dimensions, self.merge_fitness.neighbors)
        mixture = fit_em(self.sample, mixture, penalty, self.probes)
        if not self.compact:
            warn_if_crowded(mixture, len(niches), self._capacity)
        rng = self._generator(Purpose.SPLITTING)
        return split(self.sample, mixture, penalty, rng, compact=self.compact is not None)

    def link(self, mixture: Mixture) -> Linked:
        return self._linked(*choose_route(mixture, self.survey, self._generator(Purpose.ROUNDNESS)))

    def scan(self, linked: Linked) -> Niches | None:
        rows, sample, config = self.rows, self.survey.sample, self.config
        if linked.route != Route.GRAPH or rows.shape[0] <= sizing.GRAPH_ROWS or sample.gridded:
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
        fitted = linked.model.mixture.subset(~np.isin(linked.model.cluster, linked.isolated))
        linked = self._linked(*graph_route(fitted, self.survey))
        return self.tree(linked, niches, self.scan(linked), device)

    @property
    def _capacity(self) -> int:
        """The niches that the merge keeps."""
        return max(MAX_POPULATION, self.population)

    def _leaders(self, islands: Sequence[Population]) -> Population:
        leaders = niche_leaders(join(islands), self.merge_fitness.niche_factor)
        return most_prominent(leaders, self._capacity)

    def _completed(self, niches: Population | None) -> Population:
        """The islands' niches, scored on all shards, and those that they had no room for."""
        assert niches is not None
        if self.rows.partition.sharded:
            niches = self._leaders([self.merge_fitness.rescore(niches)])
        if not self.compact:
            return niches
        warn_if_undersampled(self.compact.typical, self.survey.sample.drawn, self.rows.shape[0])
        batches = Batches(self.sample, self.merge_fitness, self.compact)
        return batches.extend(niches, self._generator(Purpose.BATCHES))

    def _generator(self, purpose: Purpose) -> Generator:
        return generator(self.seed, 0, 0, purpose)

    def _linked(self, mixture: Mixture, cluster: ndarray, route: Route) -> Linked:
        rows, config, min_size = self.rows, self.config, self.survey.min_size
        if route != Route.GRAPH and not config.min_cluster_size:
            warn_if_many_dropped(mixture, cluster, rows.shape[0], min_size)
        mixture = replace(mixture, centers=as_float32(mixture.centers))
        model = MixtureModel(mixture, cluster, config.noise == "label")
        rare_size = sizing.rare_cluster_size(min_size, config)
        rng = self._generator(Purpose.FAR_CLUSTERS)
        return find_regions(model, route, rows, self.survey.sample, min_size, rare_size, rng)
