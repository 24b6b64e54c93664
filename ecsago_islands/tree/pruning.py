"""Makes the tree of clusters from the dendrogram that rows descend, once they have been counted.

Each fork stands for one link between two items. Taking the links in another order gives another
tree of the same tips, so sizes stay exact. A side that is too small has its link taken early: it
joins the neighbour that it shares most with, and the large nodes stay as they were.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from .. import sizing
from ..utils.geometry import squared_norms
from .agglomeration import Dendrogram, Links
from .default_cut import DefaultCut
from .nodes import layout, totals, tree_of, under

IN_LEAF, BELOW_LEVELS, BETWEEN_CLUSTERS = range(3)


@dataclass(frozen=True)
class Pruned:
    whole: Dendrogram  # down to single items
    leaves: int  # the level that has the tree's leaves
    levels: int  # the finest level whose clusters have the least size
    default: int

    @property
    def parent(self) -> ndarray:
        return self.whole.parent[: 2 * self.leaves - 1]

    @property
    def leaf(self) -> ndarray:
        """Of each item."""
        return under(self.whole.parent, np.arange(len(self.parent)))[self.whole.node]


def prune(
    cut: DefaultCut,
    links: Links,
    centers: ndarray,
    counts: ndarray,
    regions: int,
    sizes: sizing.LeastSizes,
) -> Pruned:
    """The items have the given `centers`, and `counts` of rows. The level of `regions` is the
    mixture's, whose clusters stay whatever their size.
    """
    tree, clusters = cut.tree, int(cut.cluster.max()) + 1
    size = totals(tree.parent, tree.node, counts)
    smaller, fork = np.minimum(size[1::2], size[2::2]), np.arange(len(size) // 2)
    rank = np.digitize(smaller, [min(sizing.MIN_CLUSTER, sizes.usual), sizes.usual])
    far = cut.far & (np.bincount(cut.cluster, counts)[cut.cluster] >= sizes.far)
    stands = (size >= sizes.usual) | (totals(tree.parent, tree.node, far) > 0)
    rank[(fork < clusters - 1) & stands[1::2] & stands[2::2]] = BETWEEN_CLUSTERS
    rank[(fork < regions - 1) & (smaller > 0)] = BETWEEN_CLUSTERS
    pairs = _linked_items(tree, links, centers, size, (rank < BETWEEN_CLUSTERS) & (smaller > 0))
    whole = Dendrogram(*tree_of(pairs[np.lexsort((-fork, rank))]))
    large = rank == BETWEEN_CLUSTERS
    return Pruned(
        whole,
        1 + int((rank > IN_LEAF).sum()),
        1 + int(large.sum()),
        1 + int(large[: clusters - 1].sum()),
    )


def _linked_items(
    tree: Dendrogram, links: Links, centers: ndarray, size: ndarray, early: ndarray
) -> ndarray:
    """An item on each side of each fork: those of its heaviest edge. If it has none and is taken
    `early`, one on its smaller side, and the nearest to that.
    """
    nodes = layout(tree.parent)
    item = np.argsort(nodes.first_tip[tree.node])
    pairs = np.where(links.strongest < 0, item[nodes.first_tip[1:]].reshape(-1, 2), links.strongest)
    for fork in np.flatnonzero(early & (links.strongest[:, 0] < 0)):
        small, large = sorted((2 * fork + 1, 2 * fork + 2), key=size.__getitem__)
        own, others = (
            item[nodes.first_tip[small]],
            item[nodes.first_tip[large] : nodes.end_tip[large]],
        )
        pairs[fork] = own, others[squared_norms(centers[others] - centers[own]).argmin()]
    return pairs
