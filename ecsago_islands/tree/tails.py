"""Tells a rare cluster from the tail of a large one.

Both may be niches, whose rows are drawn so densely that few of their edges leave them. But a tail's
rows lie against its border and thin out from there, where a cluster's lie clear of it.
"""

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ..graph.anchors import AnchorGraph
from ..graph.rows import GraphRows
from .agglomeration import Dendrogram
from .nodes import under
from .stability import Ordered

CLEARANCE = 2.4  # of a part's deviations from its neighbours; skewed and heavy tails have less


def without_tails(
    graph: AnchorGraph, drawn: GraphRows, tree: Dendrogram, rows: Ordered, parts: ndarray
) -> ndarray:
    """Those of the `parts`, which do not overlap, that are clear or hold no row of a niche.

    A part is measured along the edges that leave it, since it may be long in other directions.
    """
    kept, part = (
        np.ones(len(parts), bool),
        under(tree.parent, parts)[tree.node[: len(graph.volume)]],
    )
    edges = graph.edges[inside := np.flatnonzero(part >= 0)].tocoo()
    leaving = np.flatnonzero(part[inside[edges.row]] != part[edges.col])
    ends = np.array([inside[edges.row[leaving]], edges.col[leaving]])
    used, place = np.unique(ends.ravel(), return_inverse=True)
    centers, shape = graph.anchors.centers[used], (len(parts), len(used))
    inner, outer = (
        csr_array((edges.data[leaving].astype(float), (part[ends[0]], end)), shape)
        for end in place.reshape(ends.shape)
    )
    sums, normals, weights = outer @ centers, (inner - outer) @ centers, outer.sum(axis=1)
    for index in np.flatnonzero(weights):
        own = rows.order[rows.first[parts[index]] : rows.end[parts[index]]]
        if (drawn.niche[own] >= 0).any():
            along = (drawn.points[own] - sums[index] / weights[index]) @ normals[index]
            kept[index] = along.mean() >= CLEARANCE * along.std()
    return parts[kept]
