"""How good the clusters are, in memory that does not grow with the rows."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy import ndarray

from ..preprocess.preparation import SKIPPED

SILHOUETTE_ROWS = 2000


def silhouette(rows: ndarray, labels: ndarray) -> float | None:
    """The mean over the clustered rows, or over some of them. It takes two clusters."""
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
    scores = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)
    return float(np.where(sizes[cluster] > 1, scores, 0).mean())


@dataclass
class Agreement:
    """Labels against known classes, on the rows that have both. Noise is a class."""

    pairs: Counter[tuple[str, int]] = field(default_factory=Counter)

    def add(self, truth: ndarray, labels: ndarray) -> None:
        known = (truth != "") & (labels != SKIPPED)
        self.pairs.update(zip(truth[known].tolist(), labels[known].tolist(), strict=True))

    def scores(self) -> tuple[float, float]:
        """The adjusted Rand index, and the mutual information over the mean of the entropies."""
        both = np.array(list(self.pairs.values()), float)
        classes, clusters = (
            np.bincount(np.unique(keys, return_inverse=True)[1], both)
            for keys in zip(*self.pairs, strict=True)
        )
        counts, rows = (both, classes, clusters), both.sum()
        together, a, b = (float(n @ (n - 1)) / max(rows * (rows - 1), 1) for n in counts)
        best = (a + b) / 2 - a * b
        joint, first, second = (float(-(n / rows) @ np.log(n / rows)) for n in counts)
        return (
            (together - a * b) / best if best else 1.0,
            2 * (first + second - joint) / (first + second) if first + second else 1.0,
        )
