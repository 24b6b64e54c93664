"""The passes in plain float64 NumPy. Slow and obvious: the other backends are checked on it."""

import numpy as np
from numpy import ndarray

from .protocol import Assignment, BallSums, Moments


class ReferenceBackend:
    def __init__(self, rows: ndarray) -> None:
        self.rows = np.asarray(rows, dtype=np.float64)
        self.shape = (rows.shape[0], rows.shape[1])

    def distances2(self, centers: ndarray) -> ndarray:
        """Squared distances, of shape (centres, rows)."""
        return np.array([np.square(self.rows - center).sum(axis=1) for center in centers])

    def take(self, indices: ndarray) -> ndarray:
        return self.rows[indices].astype(np.float32)

    def ball_sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        d2 = self.distances2(centers)
        inside = d2 < radii2[:, None]
        return BallSums(inside.sum(axis=1), (d2 * inside).sum(axis=1))

    def nearest_moments(self, centers: ndarray, sigma2: ndarray) -> Moments:
        d2 = self.distances2(centers)
        owned = d2.argmin(axis=0) == np.arange(len(centers))[:, None]
        return self._moments(owned * np.exp(-d2 / (2 * sigma2[:, None])), d2)

    def nearest(self, centers: ndarray, sigma2: ndarray) -> Assignment:
        d2 = self.distances2(centers)
        owner = d2.argmin(axis=0)
        weight = np.exp(-d2.min(axis=0) / (2 * sigma2[owner]))
        return Assignment(owner.astype(np.int32), weight.astype(np.float32))

    def close(self) -> None:
        """Nothing is held."""

    def _moments(self, weights: ndarray, d2: ndarray) -> Moments:
        sums = [weights @ self.rows, weights.sum(axis=1), (weights * d2).sum(axis=1)]
        return Moments(np.column_stack(sums))
