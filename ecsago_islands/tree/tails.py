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
    centers, kept = graph.anchors.centers, np.ones(len(parts), bool)
    part, edges = under(tree.parent, parts)[tree.node[: len(centers)]], graph.edges.tocoo()
    leaving = (part[edges.row] >= 0) & (part[edges.row] != part[edges.col])
    inner, outer = (
        csr_array(
            (edges.data[leaving].astype(float), (part[edges.row[leaving]], end[leaving])),
            (len(parts), len(centers)),
        )
        for end in (edges.row, edges.col)
    )
    sums, normals, weights = outer @ centers, (inner - outer) @ centers, outer.sum(axis=1)
    for index in np.flatnonzero(weights):
        own = rows.order[rows.first[parts[index]] : rows.end[parts[index]]]
        if (drawn.niche[own] >= 0).any():
            along = (drawn.points[own] - sums[index] / weights[index]) @ normals[index]
            kept[index] = along.mean() >= CLEARANCE * along.std()
    return parts[kept]
