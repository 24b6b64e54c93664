"""Scores against known classes, in memory that does not grow with the rows."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy import ndarray

from ..graph.scores import adjusted_rand, entropy
from ..preprocess.cleaning import SKIPPED


@dataclass
class Agreement:
    """Labels against known classes, on the rows that have both. Noise is a class."""

    pairs: Counter[tuple[str, int]] = field(default_factory=Counter)
    selves: float = 0  # pairs that a weighted row makes with itself, beyond those of a plain one

    def add(self, truth: ndarray, labels: ndarray, weights: ndarray | None = None) -> None:
        """`weights` are how many rows each stands for, if they are a sample."""
        known = (truth != "") & (labels != SKIPPED)
        pairs = zip(truth[known].tolist(), labels[known].tolist(), strict=True)
        if weights is None:
            self.pairs.update(pairs)
        else:
            for pair, weight in zip(pairs, weights[known].tolist(), strict=True):
                self.pairs[pair] += weight
                self.selves += weight * (weight - 1)

    def scores(self) -> tuple[float, float]:
        """The adjusted Rand index, and the mutual information over the mean of the entropies."""
        both = np.array(list(self.pairs.values()), float)
        classes, clusters = (
            np.bincount(np.unique(keys, return_inverse=True)[1], both)
            for keys in zip(*self.pairs, strict=True)
        )
        unit = 1 + self.selves / both.sum()  # counted in this, no row makes a pair with itself
        joint, first, second = map(entropy, (both, classes, clusters))
        return (
            adjusted_rand(both / unit, classes / unit, clusters / unit),
            2 * (first + second - joint) / (first + second) if first + second else 1.0,
        )
