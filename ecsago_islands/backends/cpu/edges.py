"""Sums the anchor graph's edges, as a product of sparse matrices."""

from concurrent.futures import Executor

import numpy as np
from scipy.sparse import csr_array, vstack

from ..passes import Overlaps

BLOCK_ANCHORS = 512  # whose edges one thread sums at a time


def summed_edges(overlaps: Overlaps, first: int, last: int, pool: Executor | None) -> csr_array:
    nearest, lightest = overlaps.nearest, overlaps.lightest
    bounds = np.arange(len(nearest) + 1, dtype=np.int32) * nearest.shape[1]
    z = csr_array(
        (overlaps.weights.flatten(), nearest.flatten(), bounds), (len(nearest), len(lightest))
    )
    z.eliminate_zeros()
    by_anchor = (z if last - first == len(lightest) else z[:, first:last]).T.tocsr()

    def block(start: int) -> csr_array:
        edges = by_anchor[start : start + BLOCK_ANCHORS] @ z
        own = np.repeat(lightest[first + start :][: edges.shape[0]], np.diff(edges.indptr))
        edges.data *= edges.data >= np.minimum(own, lightest.take(edges.indices))
        edges.eliminate_zeros()
        return edges

    starts = range(0, last - first, BLOCK_ANCHORS)
    return vstack(list((pool.map if pool else map)(block, starts)), "csr")
