"""The anchor graph: its nodes are anchors, and the rows that two of them share are an edge.

Each of several independent sets of anchors covers all rows. The graph of all sets gives the
tree, and each set's own graph shows how far that can be reproduced.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.sparse import csr_array

from ..backends.cpu.anchors import vote
from ..backends.groups import group_sums, members_of
from ..backends.passes import (
    NEAREST_ANCHORS,
    Anchors,
    HeldRows,
    Nearest,
    Overlaps,
    Passes,
    as_float32,
)
from .lloyd import moved
from .routing import Router, unrouted

ANCHOR_SETS = 4  # which make six pairs to measure agreement by
ROWS_PER_ANCHOR = 3  # at least; with more, small inputs score less
ANCHORS_PER_CLUSTER = 4  # in a set, at least, since a row leans on so many
NICHE_ROWS_PER_ANCHOR = 20  # at most, since a large niche may hold several classes
EVENLY_DRAWN = 0.25  # of a set; the others are drawn by distance, which reaches rare classes
LLOYD_ROUNDS = 2  # that move the anchors from single rows to local means
MIN_EDGE = 0.003  # of its lighter end's degree; lighter edges cost time and change no score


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
        return vote(self.nearest[:rows], self.weights[:rows], cluster)

    def summed(self, values: ndarray) -> ndarray:
        """Each anchor's part of the rows' `values`, by their weights."""
        sums = group_sums(self.nearest, self.weights, len(self.volume), values)[1]
        return sums / self.anchors.sets

    def commonest(self, labels: ndarray) -> ndarray:
        """For each anchor, the label whose rows give it most weight."""
        found = np.full(len(self.volume), labels[0])
        if np.ptp(labels):
            ends = self.nearest.ravel(), np.repeat(labels, self.nearest.shape[1])
            table = csr_array((self.weights.ravel(), ends)).tocoo()
            order = np.lexsort((-table.data, table.row))
            anchors, first = np.unique(table.row[order], return_index=True)
            found[anchors] = table.col[order[first]]
        return found

    def of_set(self, index: int, rows: HeldRows) -> "AnchorGraph":
        """The graph that one set of anchors makes alone."""
        first, last = self.anchors.starts[index : index + 2].tolist()
        places = slice(index * NEAREST_ANCHORS, (index + 1) * NEAREST_ANCHORS)
        anchors = Anchors(self.anchors.centers[first:last], np.array([0, last - first]))
        lists = self.nearest[:, places] - first, self.weights[:, places].copy()
        return _graph(rows, anchors, self.sigma2[first:last], *lists)


def has_graph(rows: int) -> bool:
    return rows // ROWS_PER_ANCHOR >= NEAREST_ANCHORS


def nearest_rows(rows: Passes, centers: ndarray) -> ndarray:
    """For each centre that is some rows' nearest, the number of the nearest of those."""
    owner, d2 = rows.assign(Nearest(centers))
    least = np.full(len(centers), np.inf, d2.dtype)
    np.minimum.at(least, owner, d2)
    nearest = np.flatnonzero(d2 == least[owner])
    return nearest[np.unique(owner[nearest], return_index=True)[1]]


def first_anchors(
    points: ndarray,
    rows: Passes,
    niche_rows: ndarray,
    count: int,
    rng: Generator,
    sets: int = ANCHOR_SETS,
) -> list[ndarray]:
    """Each set's `count` row numbers: its share of those nearest the niches, then random ones, and
    then ones drawn in proportion to their d² from all those. `rows` holds the `points`.

    A niche's own centre is a mean of many rows. In many columns it is therefore near to all of
    them, and as an anchor it would join everything to everything.
    """
    dealt = rng.permutation(np.unique(niche_rows))

    def one_set(index: int) -> ndarray:
        own, others = dealt[index::sets], rng.choice(len(points), count, replace=False)
        even = min(count, max(len(own), round(EVENLY_DRAWN * count)))
        first = np.append(own, others[~np.isin(others, own)])[:even]
        d2 = np.maximum(rows.assign(Nearest(points[first]))[1], 1e-30, dtype=float)
        lots = rng.exponential(size=len(points)) / d2
        lots[first] = -1
        return np.sort(np.argpartition(lots, count - 1)[:count])

    return [one_set(index) for index in range(sets)]


def niche_anchors(niche: ndarray, rng: Generator) -> ndarray:
    """For one set, the numbers of a few random rows of each niche. Most rows' `niche` is -1."""
    rows = rng.permutation(np.flatnonzero(niche >= 0))
    order, bounds = members_of(niche[rows], int(niche.max()) + 1)
    sizes = np.diff(bounds)
    wanted = np.clip(
        sizes // ROWS_PER_ANCHOR, 1, np.maximum(ANCHORS_PER_CLUSTER, sizes // NICHE_ROWS_PER_ANCHOR)
    )
    return rows[order[np.arange(len(rows)) < np.repeat(bounds[:-1] + wanted, sizes)]]


def build_graph(
    points: ndarray,
    rows: HeldRows,
    starts: list[ndarray],
    route: Router = unrouted,
    served: int = 0,
) -> AnchorGraph:
    """`rows` holds the `points`. `starts` gives each set's first anchors, as row numbers. In the
    end they are routed for so many `served` rows, if those are more.
    """
    anchors = Anchors(points[np.concatenate(starts)], np.cumsum([0, *map(len, starts)]))
    anchors = route(anchors, len(points))
    for _ in range(LLOYD_ROUNDS):
        centers, sigma2 = moved(rows, anchors.centers, *rows.nearest_anchors(anchors, 1))
        anchors = replace(anchors, centers=centers)
    anchors = route(anchors, max(served, len(points)))
    return _graph(rows, anchors, sigma2, *rows.anchor_weights(anchors))


def _graph(
    rows: HeldRows, anchors: Anchors, sigma2: ndarray, nearest: ndarray, weights: ndarray
) -> AnchorGraph:
    volume = group_sums(nearest, weights, len(sigma2))[1] / anchors.sets
    overlaps = Overlaps(nearest, weights, as_float32(MIN_EDGE * anchors.sets**2 * volume))
    edges = rows.edges(overlaps, 0, len(volume))
    return AnchorGraph(anchors, sigma2, nearest, weights, edges, as_float32(volume))
