"""The anchor graph: its nodes are anchors, and the rows that two of them share are an edge.

Each of several independent sets of anchors covers all rows. The graph of all sets gives the
levels, and each set's own graph shows how far a level can be reproduced.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.sparse import csr_array, vstack

from .. import graph_tuning
from ..backends.cpu.anchors import vote
from ..backends.passes import NEAREST_ANCHORS, Anchors, Nearest, Passes
from ..utils.geometry import group_moments
from ..utils.threads import thread_map
from .communities import walk

BLOCK_ANCHORS = 512  # whose edges one thread sums at a time


@dataclass(frozen=True)
class AnchorGraph:
    anchors: Anchors
    sigma2: ndarray  # the mean d² of each anchor's nearest rows
    nearest: ndarray  # of each row, as `Passes.anchor_weights` gives them
    weights: ndarray
    edges: csr_array  # the sum of z zᵀ over the rows' weights z, without its lightest edges
    volume: ndarray  # each anchor's weights, summed and averaged over the sets: its rows

    def labels(self, cluster: ndarray, rows: int | None = None) -> ndarray:
        """Of the first `rows` rows, or of all, given each anchor's cluster."""
        return vote(self.nearest[:rows], self.weights[:rows], cluster)[0]

    def depth(self, cluster: ndarray) -> ndarray:
        """For each anchor, the chance that a short random walk from it stays in its cluster."""
        return walk(self.edges, cluster, graph_tuning.WALK_STEPS)[0].astype(np.float16)

    def of_set(self, index: int) -> "AnchorGraph":
        """The graph that one set of anchors makes alone."""
        first, last = self.anchors.starts[index : index + 2].tolist()
        places = slice(index * NEAREST_ANCHORS, (index + 1) * NEAREST_ANCHORS)
        anchors = Anchors(self.anchors.centers[first:last], np.array([0, last - first]))
        lists = self.nearest[:, places] - first, self.weights[:, places].copy()
        return _graph(anchors, self.sigma2[first:last], *lists)


def has_graph(rows: int) -> bool:
    return rows // graph_tuning.ROWS_PER_ANCHOR >= NEAREST_ANCHORS


def nearest_rows(rows: Passes, centers: ndarray) -> ndarray:
    """For each centre that is some rows' nearest, the number of the nearest of those."""
    owner, d2 = rows.assign(Nearest(centers))
    least = np.full(len(centers), np.inf, d2.dtype)
    np.minimum.at(least, owner, d2)
    nearest = np.flatnonzero(d2 == least[owner])
    return nearest[np.unique(owner[nearest], return_index=True)[1]]


def first_anchors(niche_rows: ndarray, rows: int, count: int, rng: Generator) -> list[ndarray]:
    """Each set's `count` row numbers: its share of those nearest the niches, then random ones.

    A niche's own centre is a mean of many rows. In many columns it is therefore near to all of
    them, and as an anchor it would join everything to everything.
    """
    sets, dealt = [], rng.permutation(np.unique(niche_rows))
    for index in range(graph_tuning.ANCHOR_SETS):
        own, others = (
            dealt[index :: graph_tuning.ANCHOR_SETS],
            rng.choice(rows, count, replace=False),
        )
        sets.append(np.append(own, others[~np.isin(others, own)])[:count])
    return sets


def build_graph(
    points: ndarray, rows: Passes, starts: list[ndarray], threads: int = 1
) -> AnchorGraph:
    """`rows` holds the `points`. `starts` gives each set's first anchors, as row numbers."""
    anchors = Anchors(points[np.concatenate(starts)], np.cumsum([0, *map(len, starts)]))
    for _ in range(graph_tuning.LLOYD_ROUNDS):
        anchors, sigma2 = _lloyd(points, rows, anchors, threads)
    return _graph(anchors, sigma2, *rows.anchor_weights(anchors), threads)


def _lloyd(
    points: ndarray, rows: Passes, anchors: Anchors, threads: int
) -> tuple[Anchors, ndarray]:
    """A round of k-means in each set. An anchor that has no rows stays where it is."""
    owners = rows.anchor_weights(anchors)[0][:, ::NEAREST_ANCHORS]
    centers, sigma2 = anchors.centers.copy(), np.zeros(len(anchors.centers))

    def move(owner: ndarray, first: int) -> None:
        means, squares = group_moments(points, np.ones(len(points)), owner := owner - first)
        used = np.flatnonzero(counts := np.bincount(owner))
        centers[first + used], sigma2[first + used] = means[used], squares[used] / counts[used]

    thread_map(threads, move, owners.T, anchors.starts[:-1].tolist())
    return Anchors(centers, anchors.starts), sigma2


def _graph(
    anchors: Anchors, sigma2: ndarray, nearest: ndarray, weights: ndarray, threads: int = 1
) -> AnchorGraph:
    bounds = np.arange(len(nearest) + 1, dtype=np.int32) * nearest.shape[1]
    z = csr_array((weights.flatten(), nearest.flatten(), bounds), (len(nearest), len(sigma2)))
    z.eliminate_zeros()
    by_anchor = z.T.tocsr()
    volume = by_anchor.sum(axis=1) / anchors.sets
    lightest = np.float32(graph_tuning.MIN_EDGE * anchors.sets**2) * volume

    def block(first: int) -> csr_array:
        some = slice(first, first + BLOCK_ANCHORS)
        edges = by_anchor[some] @ z
        own = np.repeat(lightest[some], np.diff(edges.indptr))
        edges.data *= edges.data >= np.minimum(own, lightest.take(edges.indices))
        edges.eliminate_zeros()
        return edges

    edges = vstack(thread_map(threads, block, range(0, len(volume), BLOCK_ANCHORS)), "csr")
    return AnchorGraph(anchors, sigma2, nearest, weights, edges, volume)
