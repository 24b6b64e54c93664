"""Chooses the route: whether the mixture's clusters stand, or the anchor graph decides."""

from functools import partial

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ...graph.anchors import has_graph
from ...mixture.model import MixtureModel
from ...mixture.noise import without_broad_noise
from ...mixture.parameters import Mixture
from ...mixture.suitability import clusters_are_round
from ...mixture.valleys.linking import link_by_valleys
from ...search.count_estimate import FEW_CLUSTERS
from ...tree.routes import Route
from .survey import Survey

Routed = tuple[Mixture, ndarray, Route]  # the array has each component's cluster
DISTINCT_CONTRAST = 2.0  # from which clusters lie apart, whatever their shape


def choose_route(mixture: Mixture, survey: Survey, rng: Generator) -> Routed:
    """The valley tests' clusters stand if the rows are low-dimensional, or the clusters round.
    Otherwise the graph will decide, and the mixture only says which rows are noise.
    """
    fits = False
    if survey.suits_mixture:
        mixture, cluster, low_dimensional = _by_valleys(mixture, survey)
        if low_dimensional or not has_graph(len(survey.drawn)):
            return mixture, cluster, Route.VALLEYS
        distinct = survey.compact is not None and survey.compact.contrast >= DISTINCT_CONTRAST
        distinct &= cluster.max() >= FEW_CLUSTERS  # the graph does better on fewer
        if (fits := distinct or _is_round(mixture, cluster, survey, rng)) and cluster.any():
            return mixture, cluster, Route.ROUND
    return graph_route(mixture, survey, fits)


def graph_route(mixture: Mixture, survey: Survey, fits: bool = False) -> Routed:
    mixture = mixture if fits or survey.shape.noisy else survey.single_component
    return mixture, np.zeros(len(mixture), np.int32), Route.GRAPH


def _by_valleys(mixture: Mixture, survey: Survey) -> tuple[Mixture, ndarray, bool]:
    """A broad component over several clusters is noise. Over one, it is that cluster's tail."""
    link = partial(link_by_valleys, survey.sample.rows, compact=survey.compact is not None)
    if narrow := without_broad_noise(mixture):
        cluster, low_dimensional = link(narrow)
        if cluster.any():
            return narrow, cluster, low_dimensional
    return mixture, *link(mixture)


def _is_round(mixture: Mixture, cluster: ndarray, survey: Survey, rng: Generator) -> bool:
    drawn = survey.sample.rows.local.with_rows(survey.drawn)
    labels = MixtureModel(mixture, cluster, True).label(drawn).labels
    return clusters_are_round(survey.drawn, labels, mixture.dimensions, rng)
