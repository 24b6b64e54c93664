"""The passes in plain float64 NumPy. Slow and obvious: the other backends are checked on it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy.spatial.distance import cdist
from scipy.special import entr

from .passes import (
    BINS,
    NEGLIGIBLE,
    TOP,
    BallSums,
    Contacts,
    Mixture,
    MixtureSums,
    Moments,
    Projections,
    ladder_edges,
)


@dataclass(frozen=True)
class ReferenceCells:
    cells: list[ndarray]  # each prototype's rows

    def scatter(self) -> ndarray:
        extended = [np.column_stack([cell, np.ones(len(cell))]) for cell in self.cells]
        return np.array([z.T @ z for z in extended])

    def histograms(self, projections: Projections) -> ndarray:
        counts = np.zeros((len(projections.axes), BINS), np.int64)
        for k, cell in enumerate(self.cells):
            for entry in range(*projections.starts[k : k + 2]):
                histogram = projections.histogram[entry]
                places = cell @ projections.axes[histogram] + projections.offset[entry]
                counts[histogram] += np.histogram(places[places < BINS], BINS, (0, BINS))[0]
        return counts


class ReferenceBackend:
    def __init__(self, rows: ndarray) -> None:
        self.rows = np.asarray(rows, dtype=np.float64)
        self.shape = (rows.shape[0], rows.shape[1])

    def distances2(self, centers: ndarray) -> ndarray:
        """Squared distances, of shape (centres, rows)."""
        return cdist(centers, self.rows, "sqeuclidean")

    def take(self, indices: ndarray) -> ndarray:
        return self.rows[indices].astype(np.float32)

    def sibling(self, rows: ndarray) -> "ReferenceBackend":
        return ReferenceBackend(rows)

    def parts(self) -> Iterator["ReferenceBackend"]:
        yield self

    def ball_sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        d2 = self.distances2(centers)
        inside = d2 < radii2[:, None]
        return BallSums(inside.sum(axis=1), (d2 * inside).sum(axis=1))

    def ball_ladders(self, centers: ndarray, tops: ndarray) -> ndarray:
        pairs = zip(np.sort(self.distances2(centers)), ladder_edges(tops), strict=True)
        below = np.array([np.searchsorted(d2, edges) for d2, edges in pairs], np.int64)
        return np.diff(below, prepend=0)

    def ball_pulls(self, centers: ndarray, radii2: ndarray) -> ndarray:
        inside = self.distances2(centers) < radii2[:, None]
        count = inside.sum(axis=1, keepdims=True)
        return np.hstack([inside @ self.rows - count * centers.astype(np.float64), count])

    def cheapest(self, mixture: Mixture) -> tuple[ndarray, ndarray]:
        cost = self.costs(mixture)
        return cost.argmin(axis=0), cost.min(axis=0)

    def nearest_moments(self, centers: ndarray, sigma2: ndarray) -> Moments:
        d2 = self.distances2(centers)
        owned = d2.argmin(axis=0) == np.arange(len(centers))[:, None]
        return self._moments(owned * np.exp(-d2 / (2 * sigma2[:, None])), d2)

    def costs(self, mixture: Mixture) -> ndarray:
        return mixture.offset[:, None] + mixture.rate[:, None] * self.distances2(mixture.centers)

    def shares(self, mixture: Mixture) -> tuple[ndarray, ndarray]:
        """Shares of shape (prototypes + 1, rows), and each row's prototypes, cheapest first."""
        cost = self.costs(mixture)
        order = np.argsort(cost, axis=0, kind="stable")
        np.put_along_axis(cost, order[TOP:], np.inf, axis=0)
        cost = np.vstack([cost, np.full(self.shape[0], mixture.background)])
        excess = cost - cost.min(axis=0)
        weights = np.exp(-excess) * (excess < NEGLIGIBLE)
        return weights / weights.sum(axis=0), order

    def mixture_sums(self, mixture: Mixture) -> MixtureSums:
        shares, order = self.shares(mixture)
        moments = self._moments(shares[:-1], self.distances2(mixture.centers))
        stray = shares[-1].sum()

        rows, entropy = np.zeros((2, len(shares), len(shares)))
        if len(order) > 1:
            np.add.at(rows, tuple(np.sort(order[:2], axis=0)), shares[-1] <= 0.5)
        for k, mine in enumerate(shares):
            a, b = mine[mine > 0], shares[k + 1 :, mine > 0]
            entropy[k, k + 1 :] = (entr(a) + entr(b) - entr(a + b)).sum(axis=1)
        pairs = np.nonzero(rows + entropy)
        return MixtureSums(
            moments, stray, Contacts(pairs[0], pairs[1], rows[pairs], entropy[pairs])
        )

    def mixture_owners(self, mixture: Mixture, cluster: ndarray) -> tuple[ndarray, ndarray]:
        shares, order = self.shares(mixture)
        alike = cluster[:, None] == cluster[order[0]]
        return np.where(shares[-1] > 0.5, ~order[0], order[0]), (shares[:-1] * alike).sum(axis=0)

    def owner_counts(self, mixture: Mixture) -> ndarray:
        count = len(mixture.centers)
        return np.bincount(
            self.mixture_owners(mixture, np.zeros(count))[0] + count, None, 2 * count
        )

    def cells(self, mixture: Mixture, directions: ndarray) -> ReferenceCells:
        owner, _ = self.mixture_owners(mixture, np.zeros(len(mixture.centers)))
        offsets = (self.rows[owner == k] - center for k, center in enumerate(mixture.centers))
        return ReferenceCells([offset @ directions for offset in offsets])

    def close(self) -> None:
        """Nothing is held."""

    def _moments(self, weights: ndarray, d2: ndarray) -> Moments:
        sums = [weights @ self.rows, weights.sum(axis=1), (weights * d2).sum(axis=1)]
        return Moments(np.column_stack(sums))
