"""Distances between small sets of points, and the means of their groups, on the host."""

from functools import partial

import numpy as np
from numpy import ndarray

from .jit import kernel


def squared_norms(vectors: ndarray) -> ndarray:
    return np.einsum("...i,...i->...", vectors, vectors)


def distances2(a: ndarray, b: ndarray) -> ndarray:
    """Squared distances of shape (a, b). In float64, the products of float32 points are exact."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    norms = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b)
    return np.maximum(norms - 2 * a @ b.T, 0)


def group_centers(points: ndarray, weights: ndarray, group: ndarray) -> ndarray:
    """Each group's weighted mean. Groups are numbered from 0."""
    return group_moments(points, weights, group)[0]


def group_moments(points: ndarray, weights: ndarray, group: ndarray) -> tuple[ndarray, float]:
    """The `group_centers`, and the weighted sum of the points' squared distances from those."""
    points, weights = (
        np.require(points, np.float32, ["C", "W"]),
        np.maximum(weights, 1e-9, dtype=float),
    )
    means = np.zeros((group.max() + 1, points.shape[1]))
    shares = weights / np.bincount(group, weights)[group]
    return means, _add_moments(points, weights, shares, group.astype(np.int32), means)


@partial(kernel, fastmath={"reassoc", "contract"})
def _add_moments(
    points: ndarray, weights: ndarray, shares: ndarray, group: ndarray, means: ndarray
) -> float:
    total = 0.0
    for i in range(len(points)):
        point, mean, share = points[i], means[group[i]], shares[i]
        for column in range(len(point)):
            mean[column] += share * point[column]
    for i in range(len(points)):
        point, mean, d2 = points[i], means[group[i]], 0.0
        for column in range(len(point)):
            d2 += (point[column] - mean[column]) * (point[column] - mean[column])
        total += weights[i] * d2
    return total
