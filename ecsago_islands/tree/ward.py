"""Merges groups that share no edge, by the least rise in their sum of squares (Ward, 1963)."""

from functools import partial
from heapq import heapify, heappop, heappush

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ..backends.passes import NEAREST_ANCHORS, Anchors, Spread, as_float32
from ..utils.geometry import group_centers
from ..utils.jit import kernel

MAX_COMPARED = 256  # up to this many groups, every pair is weighed
ROUND_SHRINKAGE = 4  # of the count of groups, after which their neighbours are found again


def ward_merges(centers: ndarray, sizes: ndarray, spread: Spread) -> ndarray:
    """Down to one group, as `tree_of` takes them. While there are very many, only near neighbours
    are weighed.
    """
    names, merges = np.arange(len(sizes)), []
    while True:
        count = len(names)
        few = count <= MAX_COMPARED
        near = csr_array(np.ones((count, count))) if few else _neighbors(centers, spread)
        lists = near.indptr.astype(np.int32), near.indices.astype(np.int32)
        fewest = 1 if few else max(MAX_COMPARED, count // ROUND_SHRINKAGE)
        pairs, group = _merge(*lists, as_float32(centers), _positive(sizes), fewest)
        merges.append(names[pairs])
        if few:
            return np.concatenate(merges)
        left, group = np.unique(group, return_inverse=True)
        centers, sizes = group_centers(centers, sizes, group), np.bincount(group, sizes)
        names = names[left]


def fork_gains(parent: ndarray, node: ndarray, centers: ndarray, sizes: ndarray) -> ndarray:
    """By how much each fork lowers the sum of squares. The items are at the given nodes."""
    item = np.zeros(len(parent), np.int64)
    item[node] = np.arange(len(node))
    return _gains(parent.astype(np.int64), item, as_float32(centers), _positive(sizes))


def _positive(sizes: ndarray) -> ndarray:
    return np.maximum(sizes, 1e-9, dtype=float)


def _neighbors(centers: ndarray, spread: Spread) -> csr_array:
    """Between each centre and its nearest."""
    points, count = as_float32(centers), len(centers)
    nearest = spread(points).anchor_weights(Anchors(points, np.array([0, count])))[0]
    bounds = np.arange(count + 1) * NEAREST_ANCHORS
    edges = csr_array((np.ones(nearest.size), nearest.ravel(), bounds), (count, count))
    return edges + edges.T


@partial(kernel, fastmath={"reassoc", "contract"})
def _cost(centers: ndarray, sizes: ndarray, a: int, b: int) -> float:
    d2 = np.float32(0)
    for column in range(centers.shape[1]):
        gap = centers[a, column] - centers[b, column]
        d2 += gap * gap
    return d2 * sizes[a] * sizes[b] / (sizes[a] + sizes[b])


@kernel
def _absorb(centers: ndarray, sizes: ndarray, kept: int, gone: int) -> None:
    sizes[kept] += sizes[gone]
    share = np.float32(sizes[gone] / sizes[kept])
    for column in range(centers.shape[1]):
        centers[kept, column] += share * (centers[gone, column] - centers[kept, column])


@kernel
def _gains(parent: ndarray, item: ndarray, centers: ndarray, sizes: ndarray) -> ndarray:
    gains = np.zeros(len(parent) // 2)
    for fork in range(len(gains) - 1, -1, -1):
        kept, gone = item[2 * fork + 1], item[2 * fork + 2]
        gains[fork], item[parent[2 * fork + 1]] = _cost(centers, sizes, kept, gone), kept
        _absorb(centers, sizes, kept, gone)
    return gains


@kernel
def _merge(
    starts: ndarray, ends: ndarray, centers: ndarray, sizes: ndarray, fewest: int
) -> tuple[ndarray, ndarray]:
    """Merge listed neighbours down to `fewest` groups. Also returns each node's group.

    Each group waits in a heap, by the last known cost of its best merge. Other merges can only
    raise that, so a group is looked at again only when it comes to the top.
    """
    nodes, done, looks = len(sizes), 0, 0
    pairs, seen = np.empty((nodes, 2), np.int64), np.zeros(nodes, np.int64)
    group, last, following = np.arange(nodes), np.arange(nodes), np.full(nodes, -1)
    heap = [(-np.inf, node) for node in range(nodes)]
    heapify(heap)
    while nodes - done > fewest and heap:
        own = heappop(heap)[1]
        if group[own] != own:
            continue
        best, lowest, member, looks = own, np.inf, own, looks + 1
        while member >= 0:
            for edge in range(starts[member], starts[member + 1]):
                other = group[ends[edge]]
                if other != own and seen[other] != looks:
                    seen[other], cost = looks, _cost(centers, sizes, own, other)
                    if cost < lowest or best == own:
                        best, lowest = other, cost
            member = following[member]
        if best == own:
            continue
        if not heap or lowest <= heap[0][0]:
            pairs[done, 0], pairs[done, 1], done = own, best, done + 1
            _absorb(centers, sizes, own, best)
            following[last[own]], last[own], member = best, last[best], best
            while member >= 0:
                group[member], member = own, following[member]
        heappush(heap, (lowest, own))
    return pairs[:done], group
