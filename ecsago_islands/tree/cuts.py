"""Goes below a level of the tree, branch by branch.

A large cluster is opened where a fork has two clear and stable sides. After that, a node is cut
out of its cluster if it stands apart. Its apartness is how much less of its edges leave it than is
usual at its size. That needs no dimension: the usual leak is measured on the same tree's levels.
"""

import numpy as np
from numpy import ndarray

from ..utils.jit import kernel
from .agglomeration import Dendrogram, Items, Links
from .nodes import concentrations, summed, under
from .ward import fork_gains

LARGE_BRANCH = 1 / 8  # of the rows; the level has already parted smaller ones as far as is right
CLEAR_GAP = 0.45  # radii between the centres of two sides; topics of one field lie closer
APART = 3.8  # apartness from which a stable part of 1% of the rows is cut out of a community
SIZE_POWER = 0.25  # of its size, by which that rises: a wrong cut harms as many rows as it takes
LEAST_APART = 2.3  # which even the smallest part needs
BEYOND_DOUBT = 10.0  # the same in unimodal rows, the mixture's clusters, and where all values tie
LEAST_STABILITY = 0.4  # of a side or a part
LEAK_FLOOR = 0.01  # is added to both leaks, since a few rows make a smaller one
ISOLATED = 0.25  # a small node that leaks less may be far from all other rows


def opened(parent: ndarray, clusters: ndarray, clear: ndarray, slight: ndarray) -> ndarray:
    """The nodes of a cut: those of the level `clusters`, opened down through the `clear` forks.
    The `slight` forks are opened only on the way to those.
    """
    inside, marks = under(parent, clusters) >= 0, np.zeros((2, len(parent)), bool)
    marks[:, parent[1::2]] = clear & ~slight, clear | slight
    reached = inside & (under(parent, np.flatnonzero(inside & ~marks[1])) < 0)
    return _uppermost(parent, inside & (summed(parent, marks[0] & reached) == 0))


def closeness(links: Links) -> ndarray:
    """For each fork, the resolution above which modularity would rather have its two sides."""
    shares = links.volume / links.volume[0]
    return links.between / np.maximum(2 * shares[1::2] * shares[2::2], 1e-300)


def gaps(tree: Dendrogram, items: Items, size: ndarray) -> ndarray:
    """For each fork, the distance between the centres of its sides, over their mean radius."""
    gains, size = fork_gains(tree.parent, tree.node, items.centers, items.rows), size + 1e-9
    own = np.bincount(tree.node, items.rows * items.sigma2, len(size))
    own[tree.parent[1::2]] = gains
    radius2 = summed(tree.parent, own) / size
    d2 = gains * (1 / size[1::2] + 1 / size[2::2])
    return np.sqrt(2 * d2 / np.maximum(radius2[1::2] + radius2[2::2], 1e-60))


def apartness(links: Links) -> ndarray:
    cuts = np.append(0, np.cumsum(links.between))
    shares = np.maximum(concentrations(links.volume), 1e-12)
    own = np.maximum(links.volume / links.volume[0], 1e-12)
    usual = np.interp(-np.log(own), -np.log(shares), cuts)
    return (usual + LEAK_FLOOR) / (links.leak + LEAK_FLOOR)


def needed_apartness(size: ndarray) -> ndarray:
    return np.maximum(APART * (100 * size / size[0]) ** SIZE_POWER, LEAST_APART)


def apart_nodes(
    parent: ndarray, clusters: ndarray, apart: ndarray, size: ndarray, least: float
) -> ndarray:
    """The parts to cut out of the `clusters`. `apart` is each node's apartness over that which it
    needs. A part has a `size` from `least` to half of its cluster's.

    Of nested parts, those win whose log apartness sums highest.
    """
    home = under(parent, clusters)
    fits = (home >= 0) & (size >= least) & (2 * size <= size[clusters[home]])
    return _uppermost(parent, _worth_taking(parent, np.log(np.maximum(apart, 1e-9)) * fits))


def isolated_groups(tree: Dendrogram, links: Links, size: ndarray, least: float) -> ndarray:
    """Each item's group, or -1: the largest node under `least` that hardly has neighbours."""
    return under(tree.parent, _uppermost(tree.parent, (size < least) & (links.leak < ISOLATED)))[
        tree.node
    ]


def _uppermost(parent: ndarray, chosen: ndarray) -> ndarray:
    """The `chosen` nodes that lie under no other."""
    return np.flatnonzero(
        chosen & np.append(True, under(parent, np.flatnonzero(chosen))[parent[1:]] < 0)
    )


@kernel
def _worth_taking(parent: ndarray, gain: ndarray) -> ndarray:
    """Whether each node gains more than the best of those below it do together."""
    below, worth = np.zeros(len(parent)), np.zeros(len(parent), np.bool_)
    for node in range(len(parent) - 1, 0, -1):
        worth[node] = gain[node] > below[node]
        below[parent[node]] += max(gain[node], below[node])
    return worth
