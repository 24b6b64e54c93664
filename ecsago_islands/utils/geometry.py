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


def group_moments(points: ndarray, weights: ndarray, group: ndarray) -> tuple[ndarray, ndarray]:
    """The `group_centers`, and each group's weighted sum of squared distances from its own."""
    points, weights = np.require(points, np.float32, ["C", "W"]), np.maximum(weights, 1e-9)
    return _moments(points, weights.astype(float), group.astype(np.int32), int(group.max()) + 1)


@partial(kernel, fastmath={"reassoc", "contract"})
def _moments(
    points: ndarray, weights: ndarray, group: ndarray, count: int
) -> tuple[ndarray, ndarray]:
    means, totals, squares = np.zeros((count, points.shape[1])), np.zeros(count), np.zeros(count)
    for i in range(len(points)):
        point, mean, weight, norm2 = points[i], means[group[i]], weights[i], 0.0
        for column in range(len(point)):
            mean[column] += weight * point[column]
            norm2 += np.float64(point[column]) * point[column]
        totals[group[i]] += weight
        squares[group[i]] += weight * norm2
    for own in range(count):
        mean, scale, norm2 = means[own], 1 / max(totals[own], 1e-9), 0.0
        for column in range(len(mean)):
            mean[column] *= scale
            norm2 += mean[column] * mean[column]
        squares[own] = max(squares[own] - totals[own] * norm2, 0)
    return means, squares
