"""Scores of a clustering, on a bounded number of rows. Labels are numbered from 0."""

from functools import partial
from itertools import combinations

import numpy as np
from numpy import ndarray

from ..backends.groups import group_means
from ..utils.geometry import squared_norms
from ..utils.jit import kernel

SILHOUETTE_ROWS, QUICK_SILHOUETTE_ROWS = 2000, 4096
COMPARED_AT_ONCE = 1 << 18  # pairs of a row and a cluster, which stay in cache
MIN_SILHOUETTE_CLUSTER = 3  # rows; fewer have no usable mean or spread
MAX_LONE_ROWS = 32  # if more are alone in their clusters, that is because they are a sample


def adjusted_rand(both: ndarray, first: ndarray, second: ndarray) -> float:
    """Hubert and Arabie's index, from the cells of a contingency table and its two margins."""
    rows = float(first.sum())
    pairs = max(rows * (rows - 1), 1)
    return _adjusted(*(float(n @ (n - 1)) / pairs for n in (both, first, second)))


def mean_agreement(labellings: ndarray) -> float:
    """The mean adjusted Rand index over all pairs of the labellings, of shape (sets, rows)."""
    labellings = np.ascontiguousarray(labellings, np.int32)
    rows, count = labellings.shape[1], int(labellings.max()) + 1
    both = (_sums_of_squares(labellings, count) - rows) / max(rows * (rows - 1), 1)
    pairs = combinations(range(len(both)), 2)
    return float(np.mean([_adjusted(both[b, a], both[a, a], both[b, b]) for a, b in pairs]))


def _adjusted(together: float, a: float, b: float) -> float:
    """From the shares of the pairs of rows that both labellings join, and that each does."""
    best = (a + b) / 2 - a * b
    return (together - a * b) / best if best else 1.0


@kernel
def _sums_of_squares(labellings: ndarray, count: int) -> ndarray:
    """Of the contingency table of each labelling with itself and with each before it."""
    sums, shared = np.zeros((len(labellings), len(labellings))), np.zeros(count, np.int32)
    for i in range(len(labellings)):
        labels = labellings[i]
        ends, by_cluster = np.zeros(count + 1, np.int32), np.zeros(len(labels), np.int32)
        for own in labels:
            ends[own] += 1
        for own in range(count):
            ends[own + 1] += ends[own]
        for row in range(len(labels)):
            ends[labels[row]] -= 1
            by_cluster[ends[labels[row]]] = row
        for j in range(i + 1):
            for own in range(count):
                members = by_cluster[ends[own] : ends[own + 1]]
                for row in members:
                    shared[labellings[j, row]] += 1
                for row in members:
                    both, shared[labellings[j, row]] = float(shared[labellings[j, row]]), 0
                    sums[i, j] += both * both
    return sums


def entropy(sizes: ndarray) -> float:
    """Of the clusters' shares: the logarithm of their effective count."""
    shares = sizes[sizes > 0] / sizes.sum()
    return float(-shares @ np.log(shares))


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
    own = cluster[:, None] == np.arange(len(sizes))
    totals = _summed_distances(points @ points.T, cluster, len(sizes))
    inside = totals[own] / np.maximum(sizes[cluster] - 1, 1)
    outside = np.where(own, np.inf, totals / sizes).min(axis=1)
    return float(_widths(inside, outside)[~lone].sum() / counted)


@kernel
def _summed_distances(products: ndarray, cluster: ndarray, clusters: int) -> ndarray:
    """From each row to all of each cluster's, given the rows' dot products."""
    totals, norms = np.zeros((len(cluster), clusters)), np.zeros(len(cluster))
    for i in range(len(cluster)):
        norms[i] = products[i, i]
        for j in range(i):
            distance = np.sqrt(max(norms[i] + norms[j] - 2 * products[i, j], 0))
            totals[i, cluster[j]] += distance
            totals[j, cluster[i]] += distance
    return totals


def quick_silhouette(rows: ndarray, labels: ndarray) -> float:
    """The silhouette without pairs of rows. A row's squared distance to a cluster is that to its
    mean, plus its squared mean radius.
    """
    sizes = np.bincount(labels)
    large = sizes >= MIN_SILHOUETTE_CLUSTER
    if large.sum() < 2:
        return 0.0
    means = group_means(rows := np.require(rows, np.float32, ["C", "W"]), labels, len(sizes), None)
    own = _from_own(rows, means, labels.astype(np.int32))
    radii2 = np.square(np.bincount(labels, np.sqrt(own)) / np.maximum(sizes, 1))
    scored = np.flatnonzero(large[labels])[:QUICK_SILHOUETTE_ROWS]
    share, rows, own = sizes[large].sum() / len(rows), rows[scored], own[scored]
    labels = (np.cumsum(large) - 1)[labels[scored]]
    means, radii2, sizes = means[large], radii2[large], sizes[large]
    offsets, doubled = (squared_norms(means) + radii2).astype(rows.dtype), -2 * means.T

    def to_nearest_other(some: slice) -> ndarray:
        d2 = rows[some] @ doubled
        d2 += offsets
        d2[np.arange(len(d2)), labels[some]] = np.inf
        return np.maximum(d2.min(axis=1) + squared_norms(rows[some]), 0)

    step = max(256, COMPARED_AT_ONCE // len(sizes))
    firsts = range(0, len(rows), step)
    outside = np.concatenate([to_nearest_other(slice(first, first + step)) for first in firsts])
    inside = (own + radii2[labels]) * (sizes / (sizes - 1))[labels]
    return float(_widths(np.sqrt(inside), np.sqrt(outside)).mean() * share)


@partial(kernel, fastmath={"reassoc", "contract"})
def _from_own(rows: ndarray, means: ndarray, labels: ndarray) -> ndarray:
    d2 = np.empty(len(rows))
    for i in range(len(rows)):
        row, mean, total = rows[i], means[labels[i]], np.float32(0)
        for column in range(len(row)):
            total += (row[column] - mean[column]) ** 2
        d2[i] = total
    return d2


def _widths(inside: ndarray, outside: ndarray) -> ndarray:
    return (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)
