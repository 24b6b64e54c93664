"""Linking through the anchor graph: the finer levels, the best of them, and cluster stability."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from .. import graph_tuning
from ..backends.device import Device
from ..backends.factory import open_front_steps
from ..backends.passes import Passes
from ..config import Config
from ..mixture.model import GraphModel, MixtureModel, Model
from ..parallel.rows import DistributedRows
from ..utils.threads import own_generators, side_by_side
from .capacity import Capacity, first_capacity
from .choice import Communities, each_level, find_communities, ranked_levels, stability
from .cloud import cut_ratio, gaussian_levels, hides_clusters
from .front.improvement import improved_levels
from .graph import AnchorGraph, build_graph, first_anchors, has_graph, nearest_rows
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
    resident: Passes  # the same rows
    graph: AnchorGraph
    found: Communities
    cut_ratio: float  # to a Gaussian's, or 0 where the base model's clusters are beyond doubt
    capacity: Capacity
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
    graph, finer = None, FinerLevels()
    capacity = first_capacity(linked, source.expected, source.rows.shape[0], config)
    while capacity:
        graph = link_by_graph(linked, source, capacity, device.threads, rng)
        capacity = (
            capacity.grown(_needed(graph, source, rng)) if graph and not linked.final else None
        )
    if graph:
        finer = finer_levels(graph, linked, config, min_size, device, rng)
        finer = replace(finer, counted=len(graph.rows) == source.rows.shape[0])
    chosen = choose_level(source.rows, linked, finer, config, min_size)
    return replace(chosen, stability=cluster_stability(chosen.model, graph, source.sample))


def link_by_graph(
    linked: Linked, source: GraphSource, capacity: Capacity, threads: int, rng: Generator
) -> GraphLinking | None:
    """Returns None if the rows are too few for a graph."""
    base, spread, rows = linked.model, source.rows.spread, source.drawn[: capacity.rows]
    assert isinstance(base, MixtureModel)
    if capacity.rows > graph_tuning.GRAPH_ROWS:
        rows = _shuffled(source.rows, capacity.rows, rng)
    labels = replace(base, labels_noise=True).label(resident := spread(rows)).labels
    if labels.min() < 0:
        rows, labels = rows[labels >= 0], labels[labels >= 0]
        resident = spread(rows) if len(rows) else resident
    if not has_graph(len(rows)):
        return None
    count = min(capacity.anchors, len(rows) // graph_tuning.ROWS_PER_ANCHOR)
    niche_rows = nearest_rows(resident, source.niches[: graph_tuning.ANCHOR_SETS * count])
    graph = build_graph(rows, resident, first_anchors(niche_rows, len(rows), count, rng), threads)

    resolutions, (ours, theirs) = capacity.resolutions, own_generators(rng, 2)
    find = partial(find_communities, graph, rows[: capacity.judged], resolutions, ours, threads)
    imitate = partial(gaussian_levels, rows, count, resolutions, spread, theirs, threads)
    if linked.final:
        found = find()
        doubted = not linked.thin and _is_unstable(labels, found, threads)
        ratio = cut_ratio(found, imitate()) if doubted else 0
    else:
        gaussian, found = side_by_side(threads, imitate, find)
        ratio = cut_ratio(found, gaussian)
    return GraphLinking(base, rows, labels, resident, graph, found, ratio, capacity, threads)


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
    one_cloud = linking.cut_ratio >= graph_tuning.CLOUD_CUT
    replaces = not linked.final and not one_cloud
    default = next(iter(seeds)) if replaces else 1 if one_cloud else None

    if config.front:
        with open_front_steps(device) as steps:
            resolutions = {count: found.resolutions[i] for count, i in index.items()}
            better = improved_levels(graph, seeds, resolutions, rng, steps)
        for count, grouping in better.items():
            # The default level stays, so that a run's labels do not depend on this search.
            if count != default and without_small(graph, grouping, fewest) is grouping:
                seeds[count] = grouping

    judged = rows[: linking.capacity.judged]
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


def _needed(linking: GraphLinking, source: GraphSource, rng: Generator) -> int:
    """The clusters that the graph should be able to hold, as far as this one can tell."""
    if linking.cut_ratio < graph_tuning.CLOUD_CUT:
        return int(linking.found.joint[ranked_levels(linking.found.merit)[0]].max()) + 1
    rows = _shuffled(source.sample, graph_tuning.NEARNESS_ROWS, rng)
    hidden = hides_clusters(rows, source.rows.spread, rng, linking.threads)
    return linking.capacity.anchors // 2 if hidden else 1


def _shuffled(rows: DistributedRows, size: int, rng: Generator) -> ndarray:
    chosen = np.sort(rng.choice(rows.shape[0], min(size, rows.shape[0]), replace=False))
    return rng.permutation(rows.take(chosen))


def _is_unstable(labels: ndarray, found: Communities, threads: int) -> bool:
    each = stability(labels, labels.max() + 1, found, threads)
    return bool(each[labels].mean() < graph_tuning.UNSTABLE)


def _seeds(
    linking: GraphLinking, coarsest: int, fewest: float
) -> tuple[dict[int, ndarray], dict[int, int]]:
    """By count, the communities of greatest merit and their place in `found`, best first."""
    graph, found, seeds, index = linking.graph, linking.found, {}, {}
    cleaned = each_level(
        lambda one: without_small(graph, one, fewest), found.joint, linking.threads
    )
    for i in ranked_levels(found.merit):
        if (count := int(cleaned[i].max()) + 1) >= coarsest and count not in seeds:
            seeds[count], index[count] = cleaned[i], i
    return seeds, index
