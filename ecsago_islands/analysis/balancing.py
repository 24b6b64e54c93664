"""A sample that is spread evenly over the tree, so that rare branches count as common ones do.
Vo and others (2024) curate training data in this way, over levels of k-means.
"""

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..mixture.model import NOISE
from ..preprocess.preparation import SKIPPED
from ..tree.model import Tree
from ..tree.nodes import layout
from ..utils.errors import InputError
from ..utils.jit import kernel
from .tally import even_share

BLOCK_ROWS = 1 << 22


def balanced_sample(tree: Tree, leaves: ndarray, count: int, rng: Generator) -> ndarray:
    """The ascending numbers of `count` rows. Noise is drawn only once the clusters are used up."""
    tree, noise = tree.recounted(leaves), np.count_nonzero(leaves == NOISE)
    if not 1 <= count <= tree.size[0] + noise:
        raise InputError(f"--rows must be from 1 to {tree.size[0] + noise:,}, not {count:,}")
    clustered = min(count, tree.size[0])
    wanted = np.append([0, count - clustered], _quotas(tree, clustered, rng))
    left, found = np.append([len(leaves), noise], tree.size), []
    for start in range(0, len(leaves), BLOCK_ROWS):
        groups = leaves[start : start + BLOCK_ROWS] - SKIPPED
        found.append(start + np.flatnonzero(_select(groups, wanted, left, rng.random(len(groups)))))
    return np.concatenate(found)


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
def _select(groups: ndarray, wanted: ndarray, left: ndarray, lots: ndarray) -> ndarray:
    """Takes each row with the chance that its group still needs, which fills every quota."""
    taken = np.zeros(len(groups), np.bool_)
    for i, group in enumerate(groups):
        taken[i] = lots[i] * left[group] < wanted[group]
        wanted[group] -= taken[i]
        left[group] -= 1
    return taken
