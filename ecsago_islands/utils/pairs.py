"""Distances between listed pairs of points."""

from functools import partial

import numpy as np
from numpy import ndarray

from .jit import kernel


@partial(kernel, fastmath={"reassoc", "contract"})
def pair_distances2(points: ndarray, first: ndarray, second: ndarray) -> ndarray:
    d2 = np.empty(len(first))
    for i in range(len(first)):
        a, b, total = points[first[i]], points[second[i]], 0.0
        for column in range(len(a)):
            total += (a[column] - b[column]) ** 2
        d2[i] = total
    return d2


def distances2_to(points: ndarray, centers: ndarray, own: ndarray) -> ndarray:
    """From each point to its `own` centre."""
    return _distances2_to(points, centers, np.ascontiguousarray(own, np.int32))


@partial(kernel, fastmath={"reassoc", "contract"})
def _distances2_to(points: ndarray, centers: ndarray, own: ndarray) -> ndarray:
    d2 = np.empty(len(points))
    for i in range(len(points)):
        a, b, total = points[i], centers[own[i]], 0.0
        for column in range(len(a)):
            total += (a[column] - b[column]) ** 2
        d2[i] = total
    return d2
