"""Merges groups of nodes two at a time, which gives a level at every count of clusters."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ..utils.geometry import distances2


class Agglomeration:
    """Groups that share rows merge first, in the order that modularity would merge them as its
    resolution falls. Groups that share none then merge by Ward's criterion.
    """

    def __init__(self, centers: ndarray, volume: ndarray, edges: ndarray | None = None) -> None:
        """Each argument has an entry per group. `edges` is dense."""
        self._volume, self._d2 = np.maximum(volume, 1e-9), distances2(centers, centers)
        self._edges = np.zeros_like(self._d2) if edges is None else edges.astype(float)
        self._group, self._alive = np.arange(len(volume)), np.ones(len(volume), bool)
        self._partner, self._affinity = np.zeros(len(volume), int), np.zeros(len(volume))
        self._find_partners(self._group)

    @property
    def count(self) -> int:
        return int(self._alive.sum())

    @property
    def grouping(self) -> ndarray:
        """Each of the first groups' cluster, numbered without gaps."""
        return (np.cumsum(self._alive, dtype=np.int32) - 1)[self._group]

    def groupings(self, fewest: int, wanted: set[int]) -> Iterator[tuple[int, ndarray]]:
        """Merge down to `fewest` groups, yielding each `wanted` count with its grouping."""
        for count in range(self.count, fewest - 1, -1):
            if count in wanted:
                yield count, self.grouping
            if count > fewest:
                self._merge(int(np.where(self._alive, self._affinity, -np.inf).argmax()))

    def merge_small(self, sizes: ndarray, min_size: float) -> None:
        """Merge the smallest group with its best partner, until none is under `min_size`."""
        sizes = sizes.astype(float)
        while self.count > 1 and sizes[small := int(sizes.argmin())] < min_size:
            sizes[self._partner[small]] += sizes[small]
            sizes[small] = np.inf
            self._merge(small)

    def _merge(self, gone: int) -> None:
        kept, volume, d2, edges = self._partner[gone], self._volume, self._d2, self._edges
        share = volume[gone] / (volume[gone] + volume[kept])
        # The distances from the new centroid follow from the old ones (Lance and Williams).
        between = share * (1 - share) * d2[kept, gone]
        d2[kept] = d2[:, kept] = np.maximum((1 - share) * d2[kept] + share * d2[gone] - between, 0)
        edges[kept] = edges[:, kept] = edges[kept] + edges[gone]
        volume[kept] += volume[gone]
        self._alive[gone], self._group[self._group == gone] = False, kept
        # Under both criteria, no other group can come to prefer the union to its present partner.
        outdated = (self._partner == kept) | (self._partner == gone)
        outdated[kept] = True
        self._find_partners(np.flatnonzero(outdated & self._alive))

    def _find_partners(self, groups: ndarray) -> None:
        mine, edges = self._volume[groups, None], self._edges[groups]
        products = mine * self._volume
        ward = self._d2[groups] * products / (mine + self._volume)
        affinity = np.where(edges > 0, edges / products, -ward)
        affinity[:, ~self._alive] = affinity[np.arange(len(groups)), groups] = -np.inf
        self._partner[groups], self._affinity[groups] = affinity.argmax(1), affinity.max(1)


def group_centers(centers: ndarray, weights: ndarray, group: ndarray) -> ndarray:
    """Each group's weighted mean."""
    weights = np.maximum(weights, 1e-9)
    shares = weights / np.bincount(group, weights)[group]
    return csr_array((shares, (group, np.arange(len(group))))) @ centers


def renumbered(names: ndarray) -> ndarray:
    return np.unique(names, return_inverse=True)[1].astype(np.int32)
