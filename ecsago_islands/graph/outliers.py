"""What counts as far from each anchor.

A row that moved an anchor lies nearer to it than new rows will. So each row is measured as if it
had been left out of its anchor's mean.
"""

import numpy as np
from numpy import ndarray

from ..backends.passes import NEAREST_ANCHORS, Nearest, Spread, as_float32
from ..mixture.outliers import as_far2, fence
from ..mixture.parameters import weighted_median
from ..utils.geometry import squared_norms
from .anchors import AnchorGraph

JUDGED_ROWS = 2048  # which put 20 in the tail
LOCAL_POWER = 1 / 3  # of an anchor's own spread; at 0 or 1, unseen classes stand out less
TIGHTEST = 1 / 3  # of the usual spread; near copies must not make their neighbours far


def far_from_anchors(
    graph: AnchorGraph, points: ndarray, cluster: ndarray
) -> tuple[ndarray, ndarray]:
    """The `floor2` and `far2` of `Voters`. `points` are the graph's rows.

    A sparse `cluster` sets its own scale; -1 is for an anchor in none.
    """
    centers, own = graph.anchors.centers, graph.nearest[:, ::NEAREST_ANCHORS]
    following = graph.nearest[:, 1::NEAREST_ANCHORS]
    counts = np.bincount(own.ravel(), minlength=len(centers))
    left_out = np.square(counts / np.maximum(counts - 1, 1))

    floor2, lone = np.zeros(len(centers)), np.nonzero(counts[own] == 1)
    floor2[own[lone]] = squared_norms(points[lone[0]] - centers[following[lone]])
    spreads = np.maximum(graph.sigma2 * left_out, floor2)
    usual = np.full(len(centers), overall := weighted_median(spreads, counts))
    for members in _groups(cluster):
        usual[members] = max(overall, weighted_median(spreads[members], counts[members]))
    scale = usual ** (1 - LOCAL_POWER) * np.maximum(spreads, TIGHTEST * usual) ** LOCAL_POWER
    scale = as_far2(scale).astype(float)

    some, ratios = points[:JUDGED_ROWS], 0
    for first, second in zip(own[:JUDGED_ROWS].T, following[:JUDGED_ROWS].T, strict=True):
        d2 = squared_norms(some - centers[first]) * left_out[first]
        d2 = np.maximum(np.minimum(d2, squared_norms(some - centers[second])), floor2[first])
        ratios += d2 / scale[first] / graph.anchors.sets
    return as_float32(floor2), as_far2(fence(np.asarray(ratios)) * scale)


def far_groups(graph: AnchorGraph, group: ndarray, far2: ndarray, spread: Spread) -> ndarray:
    """For each anchor of a `group` that is far from all other anchors, its d² from those. For the
    others, 0. Most anchors are in no group, which is -1.
    """
    d2, grouped, centers = np.zeros(len(group), np.float32), group >= 0, graph.anchors.centers
    if grouped.any() and not grouped.all():
        d2[grouped] = spread(centers[grouped]).assign(Nearest(centers[~grouped]))[1]
        edges = graph.edges[suspects := np.flatnonzero(d2 > far2)].tocoo()
        own, other = (
            end[group[suspects[edges.row]] != group[edges.col]]
            for end in (suspects[edges.row], edges.col)
        )
        np.minimum.at(d2, own, squared_norms(centers[own] - centers[other]))
        d2 *= np.bincount(group + 1, d2 <= far2)[group + 1] == 0
    return d2


def _groups(cluster: ndarray) -> list[ndarray]:
    """The members of each cluster from 0 up that has any."""
    order = np.argsort(cluster, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(cluster[order])) + 1)
    return [members for members in groups if cluster[members[0]] >= 0]
