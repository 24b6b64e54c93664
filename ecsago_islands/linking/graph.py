"""The anchor graph: its nodes are anchors, and the rows that two of them share are an edge.

Each of several independent sets of anchors covers all rows. The graph of all sets gives the
levels, and each set's own graph shows how far a level can be reproduced.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.sparse import csr_array

from .. import graph_tuning
from ..backends.cpu.anchors import vote
from ..backends.device import Backend
from ..backends.passes import NEAREST_ANCHORS, Anchors, Nearest
from ..utils.geometry import squared_norms
from ..utils.jit import kernel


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
        chance, edges = np.ones(len(cluster), np.float32), self.edges
        for _ in range(graph_tuning.WALK_STEPS):
            chance = _walk_step(edges.indptr, edges.indices, edges.data, cluster, chance)
        return chance.astype(np.float16)

    def of_set(self, index: int) -> "AnchorGraph":
        """The graph that one set of anchors makes alone."""
        first, last = self.anchors.starts[index : index + 2].tolist()
        places = slice(index * NEAREST_ANCHORS, (index + 1) * NEAREST_ANCHORS)
        anchors = Anchors(self.anchors.centers[first:last], np.array([0, last - first]))
        lists = self.nearest[:, places] - first, self.weights[:, places].copy()
        return _graph(anchors, self.sigma2[first:last], *lists)


def anchor_count(rows: int) -> int:
    """In each set."""
    return min(graph_tuning.MAX_ANCHORS, rows // graph_tuning.ROWS_PER_ANCHOR)


def has_graph(rows: int) -> bool:
    return anchor_count(rows) >= NEAREST_ANCHORS


def first_anchors(niche_rows: ndarray, rows: int, count: int, rng: Generator) -> list[ndarray]:
    """Each set's `count` row numbers: its share of those nearest the niches, then random ones.

    A niche's own centre is a mean of many rows. In many columns it is therefore near to all of
    them, and as an anchor it would join everything to everything.
    """
    sets, dealt = [], rng.permutation(np.unique(niche_rows))
    for index in range(graph_tuning.ANCHOR_SETS):
        own, others = dealt[index :: graph_tuning.ANCHOR_SETS], rng.permutation(rows)
        sets.append(np.append(own, others[~np.isin(others, own)])[:count])
    return sets


def build_graph(rows: Backend, starts: list[ndarray]) -> AnchorGraph:
    """`starts` gives each set's first anchors, as row numbers."""
    centers, sigma2 = zip(*(_lloyd(rows, rows.take(chosen)) for chosen in starts), strict=True)
    anchors = Anchors(np.vstack(centers), np.cumsum([0, *map(len, starts)]))
    return _graph(anchors, np.concatenate(sigma2), *rows.anchor_weights(anchors))


def _lloyd(rows: Backend, centers: ndarray) -> tuple[ndarray, ndarray]:
    """A few rounds of k-means. An anchor that has no rows stays where it is."""
    points = rows.take(np.arange(rows.shape[0]))
    for _ in range(graph_tuning.LLOYD_ROUNDS):
        owner, d2 = rows.assign(Nearest(centers))
        counts = np.bincount(owner, minlength=len(centers))
        sums = (
            csr_array(
                (np.ones(len(owner)), (owner, np.arange(len(owner)))), (len(centers), len(owner))
            )
            @ points
        )
        means = np.where(counts[:, None] > 0, sums / np.maximum(counts, 1)[:, None], centers)
        sigma2 = np.bincount(owner, d2, len(centers)) / np.maximum(counts, 1)
        sigma2 = np.maximum(sigma2 - squared_norms(means - centers), 0)
        centers = means.astype(np.float32)
    return centers, sigma2


def _graph(anchors: Anchors, sigma2: ndarray, nearest: ndarray, weights: ndarray) -> AnchorGraph:
    bounds = np.arange(len(nearest) + 1, dtype=np.int32) * nearest.shape[1]
    z = csr_array((weights.flatten(), nearest.flatten(), bounds), (len(nearest), len(sigma2)))
    z.eliminate_zeros()
    edges = z.T.tocsr() @ z
    degree = edges.sum(axis=1)
    lighter = np.minimum(np.repeat(degree, np.diff(edges.indptr)), degree[edges.indices])
    edges.data[edges.data < graph_tuning.MIN_EDGE * lighter] = 0
    edges.eliminate_zeros()
    return AnchorGraph(anchors, sigma2, nearest, weights, edges, degree / anchors.sets**2)


@kernel
def _walk_step(
    starts: ndarray, ends: ndarray, weights: ndarray, cluster: ndarray, chance: ndarray
) -> ndarray:
    after = np.ones_like(chance)
    for node in range(len(chance)):
        total = inside = np.float32(0)
        for edge in range(starts[node], starts[node + 1]):
            end, weight = np.uint32(ends[np.uint32(edge)]), weights[np.uint32(edge)]
            total += weight
            inside += weight * chance[end] * (cluster[end] == cluster[node])
        if total:
            after[node] = inside / total
    return after
