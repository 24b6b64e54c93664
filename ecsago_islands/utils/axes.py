"""Principal axes, by the randomised subspace iteration of Halko, Martinsson and Tropp (2011)."""

from typing import Any

import numpy as np
from numpy import ndarray


def leading_axes(
    rows: Any, count: int, width: int, iterations: int, offset: ndarray, weights: Any = 1
) -> tuple[ndarray, ndarray]:
    """Up to `count` squared singular values of (rows - offset) * weights, and their axes, as
    columns. The fit carries `width` axes along. Sparse rows stay sparse.
    """

    def onto(span: ndarray) -> ndarray:
        return (rows @ span - offset @ span) * weights

    def back(points: ndarray) -> ndarray:
        points = points * weights
        return rows.T @ points - np.outer(offset, points.sum(axis=0))

    n_rows, columns = rows.shape
    width = min(width, columns)
    span = np.random.default_rng(0).standard_normal((columns, width))
    for _ in range(iterations if width < columns else 0):  # QR only on the shorter side
        if n_rows < columns:
            span = back(np.linalg.qr(onto(span))[0])
        else:
            span = back(onto(np.linalg.qr(span)[0]))
    span = np.linalg.qr(span)[0]
    points = onto(span)
    variances, turns = np.linalg.eigh(points.T @ points)
    return variances[::-1][:count], span @ turns[:, ::-1][:, :count]
