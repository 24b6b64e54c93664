"""A sample that is spread evenly over the tree, so that rare branches count as common ones do."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..mixture.model import NOISE
from ..preprocess.cleaning import SKIPPED
from ..tree.model import Tree
from ..tree.nodes import layout
from ..utils.errors import InputError
from ..utils.jit import kernel
from .tally import even_share

BLOCK_ROWS = 1 << 22


def balanced_sample(
    tree: Tree, leaves: ndarray, scores: ndarray, count: int, strangest: float, rng: Generator
) -> ndarray:
    """The ascending numbers of `count` rows. Noise is drawn only once the clusters are used up.

    The share `strangest` of a leaf's quota goes to its highest outlier `scores`, since a class that
    is too rare for a branch of its own lies at the edge of another's. The rest is drawn at random.
    """
    tree, noise = tree.recounted(leaves), np.count_nonzero(leaves == NOISE)
    if not 1 <= count <= tree.size[0] + noise:
        raise InputError(f"--rows must be from 1 to {tree.size[0] + noise:,}, not {count:,}")
    clustered, groups = min(count, tree.size[0]), leaves - SKIPPED
    quota = _quotas(tree, clustered, rng) * (layout(tree.parent).left < 0)
    quota = np.append([0, count - clustered], quota)
    by_score = np.floor(strangest * quota + rng.random(len(quota))).astype(np.int64)
    first = _highest(groups, by_score, lambda some: scores[some])
    groups[first] = 0  # which is that of the skipped rows
    rest = _highest(
        groups, quota - by_score, lambda some: rng.random(len(groups[some]), np.float32)
    )
    return np.sort(np.append(first, rest))


def _highest(groups: ndarray, quota: ndarray, keys: Callable[[slice], ndarray]) -> ndarray:
    """The rows with the highest keys in each group."""
    starts = np.append(0, np.cumsum(quota))
    heaps, rows = np.full(starts[-1], -1, np.float32), np.empty(starts[-1], np.int64)
    for first in range(0, len(groups), BLOCK_ROWS):
        some = slice(first, first + BLOCK_ROWS)
        _push(groups[some], keys(some), first, starts, heaps, rows)
    return rows


def _quotas(tree: Tree, count: int, rng: Generator) -> ndarray:
    """Of each node. The clusters get equal shares, and so do the two sides of each fork in them."""
    quota, roots = np.zeros(len(tree.parent), np.int64), tree.roots
    of_cluster = _evenly(tree.by_cluster(tree.size, 1), count, rng)
    quota[roots] = of_cluster[tree.label[roots]]
    for label in np.flatnonzero(np.bincount(tree.label[roots]) > 1):
        own = roots[tree.label[roots] == label]
        quota[own] = _evenly(tree.size[own], of_cluster[label], rng)
    left = np.where(tree.label < 0, -1, layout(tree.parent).left)
    _descend(quota, left, tree.size, rng.random(len(left)))
    return quota


def _evenly(sizes: ndarray, total: int, rng: Generator) -> ndarray:
    """Equal shares of the `total`. A group that is too small gives all it has."""
    each = even_share(sizes, total) if total >= np.count_nonzero(sizes) else 0
    shares = np.minimum(sizes, each)
    shares[rng.choice(np.flatnonzero(sizes > each), total - shares.sum(), replace=False)] += 1
    return shares


@kernel
def _descend(quota: ndarray, left: ndarray, size: ndarray, lots: ndarray) -> None:
    for node in range(len(left)):
        side = left[node]
        if side >= 0:
            half = (quota[node] + (lots[node] < 0.5)) // 2
            quota[side] = min(max(half, quota[node] - size[side + 1]), size[side])
            quota[side + 1] = quota[node] - quota[side]


@kernel
def _push(
    groups: ndarray, keys: ndarray, first: int, starts: ndarray, heaps: ndarray, rows: ndarray
) -> None:
    """Each group has a heap, whose least key a higher one replaces."""
    for i in range(len(groups)):
        top, end = starts[groups[i]], starts[groups[i] + 1]
        if top == end or keys[i] <= heaps[top]:
            continue
        at = top
        while 2 * at + 1 - top < end:
            below = 2 * at + 1 - top
            below += below + 1 < end and heaps[below + 1] < heaps[below]
            if heaps[below] >= keys[i]:
                break
            heaps[at], rows[at], at = heaps[below], rows[below], below
        heaps[at], rows[at] = keys[i], first + i
