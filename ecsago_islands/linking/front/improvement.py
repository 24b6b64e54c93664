"""Lets NSGA-II improve the levels that community detection gave."""

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ...backends.front_steps import MOST_PARTS, FrontSteps
from ...utils.geometry import distances2, group_centers
from ..communities import contracted, cut_and_concentration, locally_improved
from ..graph import AnchorGraph
from ..merging import renumbered
from .search import search_groupings


def improved_levels(
    graph: AnchorGraph,
    levels: dict[int, ndarray],
    resolutions: dict[int, float],
    rng: Generator,
    steps: FrontSteps,
) -> dict[int, ndarray]:
    """By count, the groupings found whose modularity beats the level's own, at its resolution.

    The search moves whole parts, which are the communities of the finest level that it can hold.
    """
    counts = sorted(count for count in levels if count <= MOST_PARTS)
    if len(counts) < 2:
        return {}
    part = levels[counts[-1]]
    centers = group_centers(graph.anchors.centers, graph.volume, part)
    seeds = np.array([_commonest(part, levels[count]) for count in counts])
    edges = contracted(graph.edges, part).toarray().astype(float)
    genes, objectives = search_groupings(edges, distances2(centers, centers), seeds, rng, steps)
    found = (genes == np.arange(genes.shape[1])).sum(axis=1)

    better = {}
    for seed, count in enumerate(counts):
        weights = np.array([1, resolutions[count]])
        losses = np.where(found == count, objectives @ weights, np.inf)
        if losses.min() < objectives[seed] @ weights:
            grouping = renumbered(genes[losses.argmin()][part])
            grouping = locally_improved(graph.edges, grouping, resolutions[count], rng)
            new, old = (cut_and_concentration(graph.edges, g) for g in (grouping, levels[count]))
            if grouping.max() + 1 == count and new @ weights < old @ weights:
                better[count] = grouping
    return better


def _commonest(part: ndarray, community: ndarray) -> ndarray:
    """The community that holds most of each part's anchors."""
    shape = part.max() + 1, community.max() + 1
    return np.bincount(part * shape[1] + community, None, np.prod(shape)).reshape(shape).argmax(1)
