"""A clustering for each count of clusters, from one down to fine.

Up to the base model's own count, levels merge its clusters. Finer ones are the anchor graph's
communities, with the counts between two resolutions filled in by merging.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from numpy import ndarray

from ..backends.cpu.anchors import vote
from ..mixture.model import BaseModel
from ..utils.geometry import group_centers, group_moments
from ..utils.threads import thread_map
from .communities import contracted
from .graph import AnchorGraph
from .merging import Merges, Spread, merged, renumbered, ward_merges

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
    return _squares(model, owned, model.cluster)[1] / _squares(model, owned, 0 * model.cluster)[1]


def base_levels(
    model: BaseModel, owned: ndarray, asked: Iterable[int], spread: Spread
) -> dict[int, Level]:
    """The model's own clusters, which must be numbered by falling size, and mergers of them."""
    sizes, (means, within) = (
        np.bincount(model.cluster, owned),
        _squares(model, owned, model.cluster),
    )
    merges = ward_merges(means, sizes, spread)
    squares = np.cumsum([within, *merges.costs])[::-1]
    return {
        count: _by_size(
            group.take(model.cluster), np.bincount(group, sizes), squares[count - 1] / squares[0]
        )
        for count, group in merges.groupings(wanted_counts(MAX_EVERY_BASE_LEVEL, len(sizes), asked))
    }


def without_small(graph: AnchorGraph, community: ndarray, min_size: float) -> ndarray:
    """With each community that wins under `min_size` of the graph's rows merged into another."""
    while community.any():
        sizes = np.bincount(graph.labels(community), minlength=community.max() + 1)
        if sizes.min() >= min_size:
            break
        merges = merged_communities(graph, community, small=(sizes, min_size))
        community = renumbered(merges.names())[community]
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

    def mergers(below: int, finest: int) -> list[Callable[[], Level]]:
        seed = seeds[finest]
        seed_labels, membership = vote(graph.nearest, graph.weights, seed)
        # No merge takes a row from a cluster that holds over half of it.
        unsure = np.flatnonzero(membership < 0.501)
        lists = graph.nearest.take(unsure, axis=0), graph.weights.take(unsure, axis=0)

        def level(count: int, group: ndarray) -> Level:
            cluster, labels = group.take(seed), group.take(seed_labels)
            labels[unsure] = vote(*lists, cluster)[0]
            sizes = np.bincount(labels, minlength=count)
            return _by_size(cluster, sizes, misfit(labels), graph.depth(cluster))

        groupings = merged_communities(graph, seed, below + 1).groupings(wanted)
        return [partial(level, *grouping) for grouping in groupings]

    work = chain.from_iterable(thread_map(threads, mergers, [coarsest - 1, *counts], counts))
    return {len(level.sizes): level for level in thread_map(threads, lambda make: make(), work)}


def merged_communities(
    graph: AnchorGraph,
    community: ndarray,
    fewest: int = 1,
    small: tuple[ndarray, float] | None = None,
) -> Merges:
    centers = group_centers(graph.anchors.centers, graph.volume, community)
    volume = np.bincount(community, graph.volume)
    return merged(contracted(graph.edges, community), centers, volume, fewest, small)


def _squares(model: BaseModel, owned: ndarray, cluster: ndarray) -> tuple[ndarray, float]:
    """The means of those clusters of prototypes, and their rows' sum of squares about them."""
    means, between = group_moments(model.centers, owned, cluster)
    return means, owned @ model.sigma2 + between.sum()


def _by_size(
    cluster: ndarray, sizes: ndarray, misfit: float, depth: ndarray | None = None
) -> Level:
    order = np.argsort(-sizes, kind="stable")
    place = np.empty(len(order), np.int32)
    place[order] = np.arange(len(order))
    return Level(place.take(cluster), sizes[order], misfit, depth)
