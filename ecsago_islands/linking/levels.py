"""A clustering for each count of clusters, from one down to fine.

Up to the base model's own count, levels merge its clusters. Finer ones are the anchor graph's
communities, with the counts between two resolutions filled in by merging.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..backends.cpu.anchors import vote
from ..mixture.model import BaseModel
from ..utils.geometry import squared_norms
from ..utils.threads import thread_map
from .communities import contracted
from .graph import AnchorGraph
from .merging import Agglomeration, group_centers

# Up to these, every count is a level. Beyond, counts are COUNT_STEP apart.
MAX_EVERY_BASE_LEVEL, MAX_EVERY_ANCHOR_LEVEL = 256, 100
COUNT_STEP = 1.05


@dataclass(frozen=True)
class Level:
    cluster: ndarray  # of each prototype or anchor, by falling size
    sizes: ndarray  # in the rows that the level was made from
    misfit: float  # the sum of squares within the clusters, as a share of that in a single one
    depth: ndarray | None = None  # of each anchor, where the level groups anchors


def wanted_counts(every: int, finest: int, asked: Iterable[int]) -> set[int]:
    steps = np.arange(1, np.log(max(finest / every, 1)) / np.log(COUNT_STEP))
    spaced = np.rint(every * COUNT_STEP**steps).astype(int).tolist()
    return {*range(1, every + 1), *spaced, finest, *asked}


def base_misfit(model: BaseModel, owned: ndarray) -> float:
    within, between = _squares(model, owned)
    return within / (within + between)


def base_levels(model: BaseModel, owned: ndarray, asked: Iterable[int]) -> dict[int, Level]:
    """The model's own clusters, which must be numbered by falling size, and mergers of them."""
    sizes, own = np.bincount(model.cluster, owned), model.cluster
    means, (within, between) = group_centers(model.centers, owned, own), _squares(model, owned)
    total, wanted = within + between, wanted_counts(MAX_EVERY_BASE_LEVEL, len(sizes), asked)

    levels = {}
    for count, group in Agglomeration(means, sizes).groupings(1, wanted):
        lost = sizes @ squared_norms(means - group_centers(means, sizes, group)[group])
        levels[count] = _by_size(group[own], np.bincount(group, sizes), (within + lost) / total)
    return levels


def without_small(graph: AnchorGraph, community: ndarray, min_size: float) -> ndarray:
    """With each community that wins under `min_size` of the graph's rows merged into another."""
    while community.any():
        sizes = np.bincount(graph.labels(community), minlength=community.max() + 1)
        if sizes.min() >= min_size:
            break
        merging = agglomeration_of(graph, community)
        merging.merge_small(sizes, min_size)
        community = merging.grouping[community]
    return community


def anchor_levels(
    graph: AnchorGraph,
    seeds: dict[int, ndarray],
    coarsest: int,
    asked: Iterable[int],
    misfit: Callable[[ndarray], float],
    threads: int = 1,
) -> dict[int, Level]:
    """`seeds`, by their counts, and mergers of each down to the next, or to `coarsest`.

    `misfit` scores the labels of the graph's rows.
    """
    counts = sorted(seeds)
    wanted = wanted_counts(MAX_EVERY_ANCHOR_LEVEL, counts[-1], [*counts, *asked])

    def mergers(below: int, finest: int) -> dict[int, Level]:
        seed, levels = seeds[finest], {}
        seed_labels, membership = vote(graph.nearest, graph.weights, seed)
        # No merge takes a row from a cluster that holds over half of it.
        unsure = np.flatnonzero(membership < 0.501)
        lists = graph.nearest[unsure], graph.weights[unsure]
        for count, group in agglomeration_of(graph, seed).groupings(below + 1, wanted):
            labels = group[seed_labels]
            labels[unsure] = vote(*lists, group[seed])[0]
            sizes = np.bincount(labels, minlength=count)
            levels[count] = _by_size(group[seed], sizes, misfit(labels), graph.depth(group[seed]))
        return levels

    found = thread_map(threads, mergers, [coarsest - 1, *counts], counts)
    return {count: level for levels in found for count, level in levels.items()}


def _squares(model: BaseModel, owned: ndarray) -> tuple[float, float]:
    """The rows' sums of squares within the model's clusters, and between them."""
    means = group_centers(model.centers, owned, model.cluster)[model.cluster]
    within = owned @ (model.sigma2 + squared_norms(model.centers - means))
    return within, owned @ squared_norms(means - np.average(means, 0, owned))


def agglomeration_of(graph: AnchorGraph, community: ndarray) -> Agglomeration:
    centers = group_centers(graph.anchors.centers, graph.volume, community)
    edges = contracted(graph.edges, community).toarray()
    return Agglomeration(centers, np.bincount(community, graph.volume), edges)


def _by_size(
    cluster: ndarray, sizes: ndarray, misfit: float, depth: ndarray | None = None
) -> Level:
    order = np.argsort(-sizes, kind="stable")
    return Level(np.argsort(order).astype(np.int32)[cluster], sizes[order], misfit, depth)
