"""Random trees and graphs."""

import numpy as np

from ecsago_islands.tree.nodes import tree_of


def random_graph(seed, count):
    """Points in a square, whose edges fall off with distance. Also returns their d²."""
    points = np.random.default_rng(seed).random((count, 2))
    d2 = np.square(points[:, None] - points).sum(axis=2)
    edges = np.exp(-d2 * count / 2)
    return edges / edges.sum(), d2


def random_tree(seed, count):
    return tree_of(np.random.default_rng(seed).permutation(np.arange(count - 1)[:, None] + [0, 1]))[
        0
    ]
