"""Scores of a clustering, on a bounded number of rows. Labels are numbered from 0."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ..utils.geometry import squared_norms
from ..utils.jit import kernel

SILHOUETTE_ROWS = 2000
MIN_SILHOUETTE_CLUSTER = 3  # rows; fewer have no usable mean or spread


def contingency(a: ndarray, b: ndarray) -> ndarray:
    """The rows that each label of `a` shares with each label of `b`."""
    shape = int(a.max()) + 1, int(b.max()) + 1
    return np.bincount(a * shape[1] + b, minlength=shape[0] * shape[1]).reshape(shape)


def adjusted_rand(both: ndarray, first: ndarray, second: ndarray) -> float:
    """Hubert and Arabie's index, from the cells of a contingency table and its two margins."""
    rows = float(first.sum())
    together, a, b = (float(n @ (n - 1)) / max(rows * (rows - 1), 1) for n in (both, first, second))
    best = (a + b) / 2 - a * b
    return (together - a * b) / best if best else 1.0


def agreement(a: ndarray, b: ndarray) -> float:
    """The adjusted Rand index of two labellings."""
    both = np.unique(a.astype(np.int64) * (b.max() + 1) + b, return_counts=True)[1]
    return adjusted_rand(both, np.bincount(a), np.bincount(b))


def best_jaccard(labels: ndarray, clusters: int, others: Iterable[ndarray]) -> ndarray:
    """Each cluster's Jaccard index with its best match in any of the labellings `others`."""
    sizes, best = np.bincount(labels), np.zeros(clusters)
    for other in others:
        shared = contingency(labels, other)
        jaccard = shared / np.maximum(sizes[:, None] + shared.sum(axis=0) - shared, 1)
        best[: len(sizes)] = np.maximum(best[: len(sizes)], jaccard.max(axis=1))
    return best


def entropy(sizes: ndarray) -> float:
    """Of the clusters' shares: the logarithm of their effective count."""
    shares = sizes[sizes > 0] / sizes.sum()
    return float(-shares @ np.log(shares))


def within_squares(rows: ndarray, labels: ndarray) -> float:
    """The sum of squared distances from the rows to their clusters' means."""
    return _within_squares(rows, labels, labels.max() + 1)


@partial(kernel, fastmath={"reassoc", "contract"})
def _within_squares(rows: ndarray, labels: ndarray, clusters: int) -> float:
    sums, sizes, total = np.zeros((clusters, rows.shape[1])), np.zeros(clusters), 0.0
    for i in range(len(rows)):
        sizes[labels[i]] += 1
        for column in range(rows.shape[1]):
            sums[labels[i], column] += rows[i, column]
    for i in range(len(rows)):
        scale = 1 / sizes[labels[i]]
        for column in range(rows.shape[1]):
            gap = rows[i, column] - scale * sums[labels[i], column]
            total += gap * gap
    return total


def silhouette(rows: ndarray, labels: ndarray) -> float | None:
    """Rousseeuw's, as a mean over some of the rows that are not noise. It takes two clusters."""
    members = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))[:SILHOUETTE_ROWS]
    _, cluster, sizes = np.unique(labels[members], return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return None
    points = rows[members].astype(float)
    norms = np.square(points).sum(axis=1)
    distances = np.sqrt(np.maximum(norms + norms[:, None] - 2 * points @ points.T, 0))
    np.fill_diagonal(distances, 0)
    own = cluster[:, None] == np.arange(len(sizes))
    totals = distances @ own
    inside = totals[own] / np.maximum(sizes[cluster] - 1, 1)
    outside = np.where(own, np.inf, totals / sizes).min(axis=1)
    return float(np.where(sizes[cluster] > 1, _widths(inside, outside), 0).mean())


def quick_silhouette(rows: ndarray, labels: ndarray) -> float:
    """The silhouette without pairs of rows. A row's squared distance to a cluster is that to its
    mean, plus its squared mean radius.
    """
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    large, own = sizes >= MIN_SILHOUETTE_CLUSTER, (np.arange(len(rows)), labels)
    if large.sum() < 2:
        return 0.0
    means = (_indicator(labels, rows.dtype) @ rows) / sizes[:, None].astype(rows.dtype)
    d2 = squared_norms(rows)[:, None] - rows @ (2 * means.T) + squared_norms(means)
    radii = np.bincount(labels, np.sqrt(np.maximum(d2[own], 0))) / sizes
    d2 += np.square(radii).astype(d2.dtype)
    inside = d2[own] * (sizes / np.maximum(sizes - 1, 1))[labels]
    d2[own] = d2[:, ~large] = np.inf
    inside, outside = (np.sqrt(np.maximum(d, 0), dtype=float) for d in (inside, d2.min(axis=1)))
    return float(_widths(inside, outside)[large[labels]].sum() / len(rows))


def _widths(inside: ndarray, outside: ndarray) -> ndarray:
    return (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)


def _indicator(labels: ndarray, dtype: np.dtype) -> csr_array:
    """Clusters by rows."""
    return csr_array((np.ones(len(labels), dtype), labels, np.arange(len(labels) + 1))).T
