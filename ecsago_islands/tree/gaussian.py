"""Keeps a branch whole if its rows look like one Gaussian.

Modularity gains by halving any large group, and any sample has chance dense spots. But along
the axis towards such a piece, a Gaussian's rows are still normal.
"""

import numpy as np
from numpy import ndarray

from .cuts import LARGE_BRANCH
from .nodes import under
from .stability import Ordered

CHANCE = 4.0  # standard errors of the skewness and of the kurtosis
CONVINCING_ROWS = 1000  # fewer are held to the limits of so many, before any clusters are joined
MOST_PIECES = 16  # of one population; between many classes, any axis shows a normal spread


def without_halved(
    points: ndarray, rows: Ordered, clusters: ndarray, level: ndarray, top: ndarray
) -> ndarray:
    """The cut `clusters`, with each large Gaussian below the nodes `top` made whole. It takes more
    to join clusters of the starting `level` than to leave one of those unopened.
    """
    parent, count = rows.parent, rows.end - rows.first
    below, opened = np.append(False, under(parent, top)[parent[1:]] >= 0), under(parent, level) >= 0
    large = (count >= LARGE_BRANCH * count[0]) & (under(parent, clusters) < 0)
    for node in np.flatnonzero(large & (below | opened)).tolist():
        own, fewest = (
            under(parent, np.array([node]))[clusters] == 0,
            1 if opened[node] else CONVINCING_ROWS,
        )
        if (
            1 < own.sum() <= MOST_PIECES
            and is_normal(points, rows, node, clusters[own], fewest).all()
        ):
            clusters = np.append(clusters[~own], node)
    return clusters


def without_chance(points: ndarray, rows: Ordered, clusters: ndarray, parts: ndarray) -> ndarray:
    """Those of the `parts` towards which the rows of their cluster are not normal."""
    home, kept = clusters[under(rows.parent, clusters)[parts]], np.ones(len(parts), bool)
    for node in np.unique(home):
        kept[home == node] = ~is_normal(points, rows, node, parts[home == node], 1)
    return parts[kept]


def is_normal(points: ndarray, rows: Ordered, node: int, pieces: ndarray, fewest: int) -> ndarray:
    """Whether the `points` of a node are, along the axis from their mean to that of each piece."""
    first, own = rows.first[node], points[rows.order[rows.first[node] : rows.end[node]]]
    own -= own.sum(axis=0) / max(len(own), 1)
    ends = zip(rows.first[pieces] - first, rows.end[pieces] - first, strict=True)
    axes = np.array([own[start:stop].sum(axis=0, dtype=float) for start, stop in ends])
    axes /= np.maximum(np.abs(axes).max(axis=1, keepdims=True), 1e-300)
    z = (axes.astype(np.float32) @ own.T).astype(float)
    if not len(own) or not (deviation := z.std(axis=1, keepdims=True)).any():
        return np.ones(len(pieces), bool)
    z /= np.where(deviation > 0, deviation, 1)
    error, squares = CHANCE * np.sqrt(6 / max(len(own), fewest)), z * z
    skewed = np.abs((squares * z).mean(axis=1)) > error
    tailed = np.abs((squares * squares).mean(axis=1) - 3) > 2 * error
    return ~(skewed | tailed) | (deviation[:, 0] == 0)
