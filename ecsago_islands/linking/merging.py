"""Merges groups of nodes two at a time, which gives a level at every count of clusters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from heapq import heapify, heappop, heappush

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ..backends.passes import NEAREST_ANCHORS, Anchors, Passes, as_float32
from ..utils.geometry import group_centers
from ..utils.jit import kernel

Spread = Callable[[ndarray], Passes]  # puts some points where passes can run on them

MAX_COMPARED = 256  # up to this many groups, Ward's criterion weighs every pair
ROUND_SHRINKAGE = 4  # of the count of groups, after which their neighbours are found again


@dataclass(frozen=True)
class Merges:
    """In order. A group is named after one of its nodes."""

    nodes: int
    pairs: ndarray  # (merges, 2): the name that goes, and the name that stays
    costs: ndarray  # by Ward's criterion, the rise in the sum of squares

    @property
    def count(self) -> int:
        """Of groups, at the end."""
        return self.nodes - len(self.pairs)

    def names(self, merges: int | None = None) -> ndarray:
        """Each node's group after so many merges, or after all."""
        names, (gone, kept) = np.arange(self.nodes, dtype=np.int32), self.pairs[:merges].T
        names[gone] = kept
        while not np.array_equal(names, further := names.take(names)):
            names = further
        return names

    def groupings(self, wanted: set[int]) -> Iterator[tuple[int, ndarray]]:
        """Each `wanted` count that the merges pass, with its groups numbered without gaps."""
        group, done = np.arange(self.nodes, dtype=np.int32), 0
        for count in sorted((c for c in wanted if self.count <= c <= self.nodes), reverse=True):
            new = slice(done, self.nodes - count)
            step = Merges(self.nodes - done, group[self.pairs[new]], self.costs[new])
            group, done = renumbered(step.names()).take(group), new.stop
            yield count, group


def merged(
    edges: csr_array,
    centers: ndarray,
    volume: ndarray,
    fewest: int = 1,
    small: tuple[ndarray, float] | None = None,
    anywhere: bool = True,
) -> Merges:
    """Groups that share edges merge first, in the order that modularity would merge them as its
    resolution falls. The rest merge by Ward's criterion: along edges of no weight, or `anywhere`
    if they have no edges. It ends at `fewest` groups.

    `small` gives the nodes' sizes and a least size. Then only groups under that merge, the
    smallest first.
    """
    sizes, least = small or (volume, 0)
    graph = edges.indptr.astype(np.int32), edges.indices.astype(np.int32), as_float32(edges.data)
    nodes = as_float32(centers), np.maximum(volume, 1e-9, dtype=float), sizes.astype(float)
    return Merges(len(volume), *_merge(*graph, *nodes, float(least), int(fewest), anywhere))


def ward_merges(centers: ndarray, sizes: ndarray, spread: Spread) -> Merges:
    """Down to one group. While there are very many, only near neighbours are weighed."""
    nodes, names, pairs, costs = len(sizes), np.arange(len(sizes)), [], []
    while True:
        count = len(names)
        if few := count <= MAX_COMPARED:
            merges = merged(csr_array((count, count)), centers, sizes)
        else:
            fewest = max(MAX_COMPARED, count // ROUND_SHRINKAGE)
            merges = merged(_neighbors(centers, spread), centers, sizes, fewest, anywhere=False)
        pairs.append(names[merges.pairs])
        costs.append(merges.costs)
        if few:
            return Merges(nodes, np.concatenate(pairs), np.concatenate(costs))
        left, group = np.unique(merges.names(), return_inverse=True)
        centers, sizes = group_centers(centers, sizes, group), np.bincount(group, sizes)
        names = names[left]


def renumbered(names: ndarray) -> ndarray:
    """Without gaps, in the same order."""
    return (np.cumsum(np.bincount(names) > 0, dtype=np.int32) - 1).take(names)


def _neighbors(centers: ndarray, spread: Spread) -> csr_array:
    """Edges of no weight, between each centre and its nearest."""
    points, count = as_float32(centers), len(centers)
    nearest = spread(points).anchor_weights(Anchors(points, np.array([0, count])))[0]
    bounds = np.arange(count + 1) * NEAREST_ANCHORS
    edges = csr_array((np.ones(nearest.size), nearest.ravel(), bounds), (count, count))
    edges = edges + edges.T
    edges.data[:] = 0
    return edges


@partial(kernel, fastmath={"reassoc", "contract"})
def _merge(
    starts: ndarray,
    ends: ndarray,
    weights: ndarray,
    centers: ndarray,
    volume: ndarray,
    sizes: ndarray,
    least: float,
    fewest: int,
    anywhere: bool,
) -> tuple[ndarray, ndarray]:
    """Each group waits in a heap, by its size or by the last known cost of its best merge. Other
    merges can only raise that, so a group is looked at again only when it comes to the top.
    """
    nodes, done = len(volume), 0
    pairs, costs = np.empty((nodes, 2), np.int64), np.empty(nodes)
    group, last, seen = np.arange(nodes), np.arange(nodes), np.arange(nodes)
    following, link = np.full(nodes, -1), np.full(nodes, -1.0)
    heap = [(sizes[node] if least else -np.inf, node) for node in range(nodes)]
    heapify(heap)
    while nodes - done > fewest and heap:
        key, own = heappop(heap)
        if group[own] != own or (least and sizes[own] >= least):
            continue
        found, member = 0, own
        while member >= 0:
            for edge in range(starts[member], starts[member + 1]):
                other = group[ends[edge]]
                if other != own:
                    if link[other] < 0:
                        link[other], seen[found], found = 0, other, found + 1
                    link[other] += weights[edge]
            member = following[member]
        if not found and not anywhere:
            continue
        if not found and key < 0:  # it waits until the groups with edges have merged
            heappush(heap, (0.0, own))
            continue
        for other in range(0 if found else nodes):
            if group[other] == other and other != own:
                seen[found], found = other, found + 1

        best, lowest = own, np.inf
        for other in seen[:found]:
            cost = -link[other] / (volume[own] * volume[other])
            if link[other] <= 0:
                d2, here, there = np.float32(0), centers[own], centers[other]
                for column in range(len(here)):
                    d2 += (here[column] - there[column]) * (here[column] - there[column])
                cost = d2 * volume[own] * volume[other] / (volume[own] + volume[other])
            if cost < lowest or best == own:
                best, lowest = other, cost
            link[other] = -1
        if least or not heap or lowest <= heap[0][0]:
            pairs[done, 0], pairs[done, 1], costs[done], done = best, own, lowest, done + 1
            volume[own] += volume[best]
            sizes[own] += sizes[best]
            share = np.float32(volume[best] / volume[own])
            for column in range(centers.shape[1]):
                centers[own, column] += share * (centers[best, column] - centers[own, column])
            following[last[own]], last[own], member = best, last[best], best
            while member >= 0:
                group[member], member = own, following[member]
        heappush(heap, (sizes[own] if least else lowest, own))
    return pairs[:done], costs[:done]
