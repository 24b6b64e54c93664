"""Distances between small sets of points, on the host."""

import numpy as np
from numpy import ndarray


def squared_norms(vectors: ndarray) -> ndarray:
    return np.einsum("...i,...i->...", vectors, vectors)


def distances2(a: ndarray, b: ndarray) -> ndarray:
    """Squared distances of shape (a, b). In float64, the products of float32 points are exact."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    norms = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b)
    return np.maximum(norms - 2 * a @ b.T, 0)
