"""Finds long, narrow gaps inside a cluster that the valley tests joined.

Those look at one pair of components at a time, and with few rows no single pair proves a gap.
Along the whole seam between two nodes, many rows lean on anchors of both, and hardly any alike.
"""

import numpy as np
from numpy import ndarray

from ..graph.anchors import AnchorGraph
from .agglomeration import Dendrogram
from .nodes import layout, under
from .stability import Ordered

LEAST_SIDE = 0.03  # of the rows; smaller nodes have too short a seam
STABLE_SEAM = 0.85  # of the smaller side; chance gaps in a sparse shell or ring have less
MIDDLE = 0.25  # a row lies in the seam if its lesser side has this share of its weight
EMPTY_SEAM = 0.05  # of the rows along it; a cut through even density has 0.1 to 0.25


def beyond_seams(
    graph: AnchorGraph,
    tree: Dendrogram,
    rows: Ordered,
    stability: ndarray,
    clusters: ndarray,
    least: float,
) -> ndarray:
    """The smaller side of each fork inside the `clusters` whose seam is nearly empty. A side has
    `least` of the graph's rows or more.
    """
    count, tips, found = rows.end - rows.first, layout(tree.parent), []
    tip, lefts = tips.first_tip[tree.node], np.arange(1, len(count), 2)
    smaller = lefts + (count[lefts + 1] < count[lefts])
    tried = (count[smaller] >= max(LEAST_SIDE * count[0], least)) & (
        stability[smaller] >= STABLE_SEAM
    )
    tried &= under(tree.parent, clusters)[tree.parent[lefts]] >= 0
    for left, side in zip(lefts[tried], smaller[tried], strict=True):
        own = rows.order[rows.first[left] : rows.end[left + 1]]
        near, weights = tip[graph.nearest[own]], graph.weights[own]
        a, b = ((tips.first_tip[n] <= near) & (near < tips.end_tip[n]) for n in (left, left + 1))
        held = np.array([(weights * a).sum(axis=1), (weights * b).sum(axis=1)])
        inside = np.count_nonzero(held.min(axis=0) > MIDDLE * held.sum(axis=0))
        if inside + 1 < EMPTY_SEAM * np.count_nonzero(a.any(axis=1) & b.any(axis=1)):
            found.append(side)
    return np.array(found, int)
