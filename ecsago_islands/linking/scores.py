"""Scores of a clustering, on a bounded number of rows. Labels are numbered from 0."""

from collections.abc import Iterable

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ..utils.geometry import group_moments, squared_norms

SILHOUETTE_ROWS = 2000
MIN_SILHOUETTE_CLUSTER = 3  # rows; fewer have no usable mean or spread
MAX_LONE_ROWS = 32  # if more are alone in their clusters, that is because they are a sample


def contingency(a: ndarray, b: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """The pairs of a label of `a` and one of `b` that share rows, and how many each pair shares."""
    width = int(b.max()) + 1
    pairs, shared = np.unique(a.astype(np.int64) * width + b, return_counts=True)
    return *np.divmod(pairs, width), shared


def adjusted_rand(both: ndarray, first: ndarray, second: ndarray) -> float:
    """Hubert and Arabie's index, from the cells of a contingency table and its two margins."""
    rows = float(first.sum())
    together, a, b = (float(n @ (n - 1)) / max(rows * (rows - 1), 1) for n in (both, first, second))
    best = (a + b) / 2 - a * b
    return (together - a * b) / best if best else 1.0


def agreement(a: ndarray, b: ndarray) -> float:
    """The adjusted Rand index of two labellings."""
    return adjusted_rand(contingency(a, b)[2], np.bincount(a), np.bincount(b))


def best_jaccard(labels: ndarray, clusters: int, others: Iterable[ndarray]) -> ndarray:
    """Each cluster's Jaccard index with its best match in any of the labellings `others`."""
    sizes, best = np.bincount(labels), np.zeros(clusters)
    for other in others:
        mine, theirs, shared = contingency(labels, other)
        np.maximum.at(best, mine, shared / (sizes[mine] + np.bincount(other)[theirs] - shared))
    return best


def entropy(sizes: ndarray) -> float:
    """Of the clusters' shares: the logarithm of their effective count."""
    shares = sizes[sizes > 0] / sizes.sum()
    return float(-shares @ np.log(shares))


def within_squares(rows: ndarray, labels: ndarray) -> float:
    """The sum of squared distances from the rows to their clusters' means."""
    return group_moments(rows, np.ones(len(rows)), labels[: len(rows)])[1]


def silhouette(rows: ndarray, labels: ndarray) -> float | None:
    """Rousseeuw's, as a mean over some of the rows that are not noise. It takes two clusters.

    A row that is alone in its cluster scores 0, unless very many are: then they are left out.
    """
    members = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))[:SILHOUETTE_ROWS]
    _, cluster, sizes = np.unique(labels[members], return_inverse=True, return_counts=True)
    lone = sizes[cluster] == 1
    counted = len(lone) - lone.sum() * (lone.sum() > MAX_LONE_ROWS)
    if len(sizes) < 2 or not counted:
        return None
    points = rows[members].astype(float)
    norms = np.square(points).sum(axis=1)
    distances = np.sqrt(np.maximum(norms + norms[:, None] - 2 * points @ points.T, 0))
    np.fill_diagonal(distances, 0)
    own = cluster[:, None] == np.arange(len(sizes))
    totals = (_indicator(cluster, distances.dtype) @ distances).T
    inside = totals[own] / np.maximum(sizes[cluster] - 1, 1)
    outside = np.where(own, np.inf, totals / sizes).min(axis=1)
    return float(_widths(inside, outside)[~lone].sum() / counted)


def quick_silhouette(rows: ndarray, labels: ndarray) -> float:
    """The silhouette without pairs of rows. A row's squared distance to a cluster is that to its
    mean, plus its squared mean radius.
    """
    total, large = len(rows), np.bincount(labels)[labels] >= MIN_SILHOUETTE_CLUSTER
    _, labels, sizes = np.unique(labels[large], return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return 0.0
    rows, own = rows if large.all() else rows[large], (np.arange(len(labels)), labels)
    means = (_indicator(labels, rows.dtype) @ rows) / sizes[:, None].astype(rows.dtype)
    d2 = squared_norms(rows)[:, None] - rows @ (2 * means.T) + squared_norms(means)
    radii = np.bincount(labels, np.sqrt(np.maximum(d2[own], 0))) / sizes
    d2 += np.square(radii).astype(d2.dtype)
    inside = d2[own] * (sizes / (sizes - 1))[labels]
    d2[own] = np.inf
    inside, outside = (np.sqrt(np.maximum(d, 0), dtype=float) for d in (inside, d2.min(axis=1)))
    return float(_widths(inside, outside).sum() / total)


def _widths(inside: ndarray, outside: ndarray) -> ndarray:
    return (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)


def _indicator(labels: ndarray, dtype: np.dtype) -> csr_array:
    """Clusters by rows."""
    return csr_array((np.ones(len(labels), dtype), labels, np.arange(len(labels) + 1))).T
