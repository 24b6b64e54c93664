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
