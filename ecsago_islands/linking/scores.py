"""Scores of a clustering, on a bounded number of rows. Labels are numbered from 0."""

from collections.abc import Iterable

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ..utils.geometry import group_centers, group_moments, squared_norms
from ..utils.jit import kernel

SILHOUETTE_ROWS, QUICK_SILHOUETTE_ROWS = 2000, 4096
COMPARED_AT_ONCE = 1 << 18  # pairs of a row and a cluster, which stay in cache
MIN_SILHOUETTE_CLUSTER = 3  # rows; fewer have no usable mean or spread
MAX_LONE_ROWS = 32  # if more are alone in their clusters, that is because they are a sample


def adjusted_rand(both: ndarray, first: ndarray, second: ndarray) -> float:
    """Hubert and Arabie's index, from the cells of a contingency table and its two margins."""
    rows = float(first.sum())
    together, a, b = (float(n @ (n - 1)) / max(rows * (rows - 1), 1) for n in (both, first, second))
    best = (a + b) / 2 - a * b
    return (together - a * b) / best if best else 1.0


def agreement(a: ndarray, b: ndarray) -> float:
    """The adjusted Rand index of two labellings."""
    return adjusted_rand(_overlaps(a, b, int(a.max()) + 1)[0], np.bincount(a), np.bincount(b))


def best_jaccard(labels: ndarray, clusters: int, others: Iterable[ndarray]) -> ndarray:
    """Each cluster's Jaccard index with its best match in any of the labellings `others`."""
    return np.max([_overlaps(labels, other, clusters)[1] for other in others], axis=0)


def _overlaps(a: ndarray, b: ndarray, clusters: int) -> tuple[ndarray, ndarray]:
    """The cells of the contingency table that are not zero, and the best Jaccard index of each of
    the `clusters` of `a`.
    """
    return _count_overlaps(a.astype(np.int32), b.astype(np.int32), int(clusters), int(b.max()) + 1)


@kernel
def _count_overlaps(a: ndarray, b: ndarray, clusters: int, others: int) -> tuple[ndarray, ndarray]:
    ends, sizes = np.zeros(clusters + 1, np.int32), np.zeros(others, np.int32)
    for row in range(len(a)):
        ends[a[row]] += 1
        sizes[b[row]] += 1
    for own in range(clusters):
        ends[own + 1] += ends[own]
    by_cluster, shared = np.zeros(len(a), np.int32), np.zeros(others, np.int32)
    for row in range(len(a)):
        ends[a[row]] -= 1
        by_cluster[ends[a[row]]] = b[row]
    cells, best, filled = np.zeros(len(a)), np.zeros(clusters), 0
    for own in range(clusters):
        members = by_cluster[ends[own] : ends[own + 1]]
        for other in members:
            shared[other] += 1
        for other in members:
            both = shared[other]
            if both:
                best[own] = max(best[own], both / (len(members) + sizes[other] - both))
                cells[filled], shared[other] = both, 0
                filled += 1
    return cells[:filled], best


def entropy(sizes: ndarray) -> float:
    """Of the clusters' shares: the logarithm of their effective count."""
    shares = sizes[sizes > 0] / sizes.sum()
    return float(-shares @ np.log(shares))


def within_squares(rows: ndarray, labels: ndarray) -> float:
    """The sum of squared distances from the rows to their clusters' means."""
    return group_moments(rows, np.ones(len(rows)), labels[: len(rows)])[1].sum()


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
    totals = distances @ csr_array(own, dtype=float)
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
    rows = rows if large.all() else rows[large]
    means = group_centers(rows, np.ones(len(rows)), labels).astype(rows.dtype)
    gaps = means[labels]
    gaps -= rows
    own = squared_norms(gaps)
    radii2 = np.square(np.bincount(labels, np.sqrt(own)) / sizes)
    offsets, doubled = (squared_norms(means) + radii2).astype(rows.dtype), -2 * means.T

    def to_nearest_other(some: slice) -> ndarray:
        d2 = rows[some] @ doubled
        d2 += offsets
        d2[np.arange(len(d2)), labels[some]] = np.inf
        return np.maximum(d2.min(axis=1) + squared_norms(rows[some]), 0)

    step = max(256, COMPARED_AT_ONCE // len(sizes))
    firsts = range(0, min(len(rows), QUICK_SILHOUETTE_ROWS), step)
    outside = np.concatenate([to_nearest_other(slice(first, first + step)) for first in firsts])
    inside = ((own + radii2[labels]) * (sizes / (sizes - 1))[labels])[: len(outside)]
    return float(_widths(np.sqrt(inside), np.sqrt(outside)).mean() * len(rows) / total)


def _widths(inside: ndarray, outside: ndarray) -> ndarray:
    return (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)
