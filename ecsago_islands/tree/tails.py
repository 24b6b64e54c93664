"""Tells a rare cluster from the tail of a large one.

Both may be niches, whose rows are drawn so densely that few of their edges leave them. But from a
tail, the rows grow denser at once towards its neighbours. From a cluster they first thin out.
"""

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ..backends.groups import members_of
from ..graph.anchors import AnchorGraph
from ..graph.rows import GraphRows
from ..utils.geometry import squared_norms
from .agglomeration import Dendrogram
from .nodes import under
from .stability import Ordered

SLOPE = 1.0  # the rows beside a part, over those in it: a cluster's are under 0.8, a tail's over 3


def without_tails(
    graph: AnchorGraph, drawn: GraphRows, tree: Dendrogram, rows: Ordered, parts: ndarray
) -> ndarray:
    """Those of the `parts`, which do not overlap, that are no tail or hold no row of a niche."""
    kept, part = (
        np.ones(len(parts), bool),
        under(tree.parent, parts)[tree.node[: len(graph.volume)]],
    )
    edges = graph.edges[inside := np.flatnonzero(part >= 0)].tocoo()
    leaving = np.flatnonzero(part[inside[edges.row]] != part[edges.col])
    ends, shape = (inside[edges.row[leaving]], edges.col[leaving]), (len(parts), len(part))
    inner, outer = (csr_array((edges.data[leaving], (part[ends[0]], end)), shape) for end in ends)
    members, bounds = members_of(graph.nearest[:, 0], len(part))

    def mean_end(edges: csr_array, index: int) -> tuple[ndarray, ndarray]:
        own = slice(*edges.indptr[index : index + 2])
        anchors = edges.indices[own]
        return np.average(graph.anchors.centers[anchors], 0, edges.data[own].astype(float)), anchors

    for index in np.flatnonzero(np.diff(outer.indptr)).tolist():
        own = rows.order[rows.first[parts[index]] : rows.end[parts[index]]]
        if (drawn.niche[own] >= 0).any():
            (start, _), (end, neighbors) = mean_end(inner, index), mean_end(outer, index)
            beside = np.concatenate([members[bounds[a] : bounds[a + 1]] for a in neighbors])
            beside = np.sort(np.setdiff1d(beside, own, assume_unique=True))
            kept[index] = not _is_slope(drawn, own, beside, end - start)
    return parts[kept]


def _is_slope(drawn: GraphRows, own: ndarray, beside: ndarray, axis: ndarray) -> bool:
    """Compares two stretches of a tube along the `axis`, as wide as the part. One lies within a
    deviation of the part's mean, and the other next to that.
    """
    both, count = np.append(own, beside), len(own)
    offsets = drawn.points[both]
    offsets -= offsets[:count].mean(axis=0)
    along, d2 = (
        offsets @ (axis / (np.linalg.norm(axis) or 1)).astype(np.float32),
        squared_norms(offsets),
    )
    weight, step = drawn.weight[both] * (d2 - along**2 <= d2[:count].mean()), along[:count].std()
    here, there = (weight[np.abs(along - middle) <= step] for middle in (0, 2 * step))
    return bool(there.sum() - there.max(initial=0) > SLOPE * here.sum())  # one row may be chance
