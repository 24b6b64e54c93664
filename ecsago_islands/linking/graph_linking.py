"""Linking through the anchor graph: the finer levels, the best of them, and cluster stability."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from .. import graph_tuning
from ..backends.device import Backend, Device
from ..backends.factory import open_front_steps
from ..backends.passes import Nearest, Passes
from ..config import Config
from ..mixture.model import GraphModel, MixtureModel, Model
from ..parallel.rows import DistributedRows
from ..utils.threads import thread_map
from .choice import (
    RESOLUTIONS,
    Communities,
    find_communities,
    is_one_cloud,
    ranked_levels,
    stability,
)
from .front.improvement import improved_levels
from .graph import AnchorGraph, anchor_count, build_graph, first_anchors, has_graph
from .hierarchy import Clustering, FinerLevels, Linked, choose_level
from .levels import anchor_levels, base_misfit, without_small
from .scores import within_squares


@dataclass(frozen=True)
class GraphSource:
    """What a graph can be made from."""

    rows: DistributedRows
    sample: DistributedRows
    drawn: ndarray  # up to GRAPH_ROWS of the sample, in random order
    niches: ndarray  # their centres
    expected: int  # a rough count of small clusters, where there are very many; else 0


@dataclass(frozen=True)
class GraphLinking:
    base: MixtureModel
    rows: ndarray  # the graph's, in random order and without noise
    labels: ndarray  # the base model's, of those rows
    resident: Backend  # the same rows
    graph: AnchorGraph
    found: Communities
    threads: int


def graph_levels(
    linked: Linked,
    source: GraphSource,
    config: Config,
    min_size: int,
    device: Device,
    rng: Generator,
) -> Clustering:
    """All levels, and the run's own among them with its stability."""
    backend, finer = source.rows.local, FinerLevels()
    graph = link_by_graph(linked, source.niches, source.drawn, backend, config, device.threads, rng)
    if graph:
        finer = finer_levels(graph, linked, config, min_size, device, rng)
    chosen = choose_level(source.rows, linked, finer, config, min_size)
    return replace(chosen, stability=cluster_stability(chosen.model, graph, source.sample))


def link_by_graph(
    linked: Linked,
    niches: ndarray,
    rows: ndarray,
    backend: Backend,
    config: Config,
    threads: int,
    rng: Generator,
) -> GraphLinking | None:
    """`rows` are in random order. Returns None if they are too few for a graph."""
    base, most = linked.model, graph_tuning.MAX_ANCHORS
    assert isinstance(base, MixtureModel)
    if linked.final:  # the graph then only adds finer levels and the stability, so less will do
        clusters = max(int(base.cluster.max()) + 1, config.clusters or 0)
        wasted = graph_tuning.SIDE_ANCHORS_PER_CLUSTER * (int(base.cluster.max()) + 1) > most
        if wasted and clusters * config.resolution <= base.cluster.max() + 1:
            return None
        most = min(
            most,
            max(graph_tuning.MIN_SIDE_ANCHORS, graph_tuning.SIDE_ANCHORS_PER_CLUSTER * clusters),
        )
        rows = rows[: graph_tuning.GRAPH_ROWS * most // graph_tuning.MAX_ANCHORS]
    labels = replace(base, labels_noise=True).label(backend.with_rows(rows)).labels
    rows, labels = rows[labels >= 0], labels[labels >= 0]
    if not has_graph(len(rows)):
        return None
    resident, count = backend.with_rows(rows), min(most, anchor_count(len(rows)))
    niche_rows = backend.with_rows(niches).assign(Nearest(rows))[0]
    graph = build_graph(resident, first_anchors(niche_rows, len(rows), count, rng))
    found = find_communities(graph, rows, rng, threads)
    return GraphLinking(base, rows, labels, resident, graph, found, threads)


def finer_levels(
    linking: GraphLinking,
    linked: Linked,
    config: Config,
    min_size: int,
    device: Device,
    rng: Generator,
) -> FinerLevels:
    """The graph's levels that have more clusters than the base model."""
    graph, found, rows = linking.graph, linking.found, linking.rows
    share, coarsest = len(rows) / linked.owned.sum(), int(linking.base.cluster.max()) + 2
    fewest = max(1, min_size * share)
    seeds, index = _seeds(linking, coarsest, fewest)
    if not seeds:
        return FinerLevels()
    tested = not linked.final or (not linked.thin and _base_is_unstable(linking))
    one_cloud = tested and is_one_cloud(found, rows, linking.resident, rng)
    replaces = not linked.final and not one_cloud
    default = next(iter(seeds)) if replaces else 1 if one_cloud else None

    if config.front:
        with open_front_steps(device) as steps:
            resolutions = {count: RESOLUTIONS[i] for count, i in index.items()}
            better = improved_levels(graph, seeds, resolutions, rng, steps)
        for count, grouping in better.items():
            # The default level stays, so that a run's labels do not depend on this search.
            if count != default and without_small(graph, grouping, fewest) is grouping:
                seeds[count] = grouping

    judged = rows[: graph_tuning.JUDGED_ROWS]
    scale = base_misfit(linking.base, linked.owned) / (within_squares(judged, linking.labels) or 1)
    levels = anchor_levels(
        graph,
        seeds,
        coarsest,
        [config.clusters or 1],
        lambda labels: scale * within_squares(judged, labels),
        linking.threads,
    )
    return FinerLevels(
        GraphModel.undivided(graph.anchors, graph.sigma2, graph.volume / share, linking.base),
        {count: level for count, level in levels.items() if level.sizes[-1] >= fewest},
        [
            count
            for count, i in index.items()
            if replaces or found.agreement[i] >= graph_tuning.REPRODUCED
        ],
        default,
    )


def cluster_stability(model: Model, linking: GraphLinking | None, sample: Passes) -> ndarray:
    """How far the independent sets of anchors agree on each cluster.

    A cluster of the mixture may be too small for a set to resolve. It takes the mean membership of
    its rows in the `sample` instead.
    """
    count = int(model.cluster.max()) + 1
    if linking and isinstance(model, GraphModel):
        return stability(linking.graph.labels(model.cluster), count, linking.found, linking.threads)
    labelling = model.label(sample)
    sizes = np.bincount(labelling.labels + 1, minlength=count + 1)[1:]
    held = np.bincount(labelling.labels + 1, labelling.membership, count + 1)[1:]
    membership = held / np.maximum(sizes, 1)
    if not linking:
        return membership
    labels = np.maximum(model.label(linking.resident).labels, 0)  # the graph has no noise rows
    anchors = np.bincount(labels, minlength=count) * linking.graph.anchors.starts[1] / len(labels)
    resolved = anchors >= graph_tuning.RESOLVING_ANCHORS
    return np.where(resolved, stability(labels, count, linking.found, linking.threads), membership)


def _base_is_unstable(linking: GraphLinking) -> bool:
    labels = linking.labels
    each = stability(labels, labels.max() + 1, linking.found, linking.threads)
    return bool(each[labels].mean() < graph_tuning.UNSTABLE)


def _seeds(
    linking: GraphLinking, coarsest: int, fewest: float
) -> tuple[dict[int, ndarray], dict[int, int]]:
    """By count, the communities of greatest merit and their place in `found`, best first."""
    graph, found, seeds, index = linking.graph, linking.found, {}, {}
    cleaned = thread_map(
        linking.threads, lambda one: without_small(graph, one, fewest), found.joint
    )
    for i in ranked_levels(found.merit):
        if (count := int(cleaned[i].max()) + 1) >= coarsest and count not in seeds:
            seeds[count], index[count] = cleaned[i], i
    return seeds, index
