"""Binary trees as arrays.

A tree is its array `parent`. Node 0 is the root, and fork f has the children 2f + 1 and 2f + 2.
Forks are in order from coarse to fine, so the first 2k - 1 nodes make the level of k clusters.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..utils.jit import kernel


@dataclass(frozen=True)
class TipOrder:
    """For each node, as in `Descent`."""

    left: ndarray
    first_tip: ndarray
    end_tip: ndarray


def tree_of(merges: ndarray) -> tuple[ndarray, ndarray]:
    """The tree of some items, and each item's node.

    `merges` is (items - 1, 2), from fine to coarse. Each names any item of each of its two groups.
    """
    return _tree_of(np.ascontiguousarray(merges, np.int64).reshape(-1, 2))


def layout(parent: ndarray) -> TipOrder:
    left = np.full(len(parent), -1, np.int32)
    left[parent[1::2]] = np.arange(1, len(parent), 2)
    tips = summed(parent, left < 0).astype(np.int32)
    before = np.zeros(len(parent))
    before[2::2] = tips[1::2]
    first = _along_paths(_indices(parent), before).astype(np.int32)
    return TipOrder(left, first, first + tips)


def summed(parent: ndarray, values: ndarray) -> ndarray:
    """Each node's value, with those of all below it."""
    return _summed(_indices(parent), values.astype(float))


def totals(parent: ndarray, nodes: ndarray, values: ndarray | None = None) -> ndarray:
    """The count of the things at the given `nodes` that lie under each node, or their `values`."""
    return summed(parent, np.bincount(nodes, values, len(parent)))


def under(parent: ndarray, nodes: ndarray) -> ndarray:
    """For each node, the place among `nodes` of the nearest at or above it, or else -1."""
    place = np.full(len(parent), -1)
    place[nodes] = np.arange(len(nodes))
    return _inherited(_indices(parent), place).astype(np.int32)


def level_nodes(parent: ndarray, clusters: int) -> ndarray:
    ends = np.ones(2 * clusters - 1, bool)
    ends[parent[1 : len(ends)]] = False
    return np.flatnonzero(ends)


def concentrations(size: ndarray) -> ndarray:
    """For each level, the sum of its clusters' squared shares of the `size`."""
    return 1 - np.append(0, np.cumsum(2 * size[1::2] * size[2::2])) / max(size[0], 1e-300) ** 2


def _indices(parent: ndarray) -> ndarray:
    return np.array(parent, np.int64)


@kernel
def _tree_of(merges: ndarray) -> tuple[ndarray, ndarray]:
    items = len(merges) + 1
    parent, node = np.zeros(2 * items - 1, np.int32), np.zeros(items, np.int32)
    joined, newest = np.zeros(items, np.int32), np.zeros(items, np.int32)  # both from 1
    for merge in range(items - 1):
        fork, kept = items - 2 - merge, 0
        for side in range(2):
            item = merges[merge, side]
            while joined[item]:
                above = joined[item] - 1
                joined[item] = joined[above] if joined[above] else joined[item]
                item = above
            own = 2 * fork + 1 + side
            if newest[item]:
                parent[2 * newest[item] - 1] = parent[2 * newest[item]] = own
            else:
                node[item] = own
            if side:
                joined[item] = kept + 1
            else:
                kept = item
        newest[kept] = fork + 1
    parent[0] = -1
    return parent, node


@kernel
def _summed(parent: ndarray, values: ndarray) -> ndarray:
    for node in range(len(parent) - 1, 0, -1):
        values[parent[node]] += values[node]
    return values


@kernel
def _along_paths(parent: ndarray, values: ndarray) -> ndarray:
    for node in range(1, len(parent)):
        values[node] += values[parent[node]]
    return values


@kernel
def _inherited(parent: ndarray, values: ndarray) -> ndarray:
    for node in range(1, len(parent)):
        if values[node] < 0:
            values[node] = values[parent[node]]
    return values
