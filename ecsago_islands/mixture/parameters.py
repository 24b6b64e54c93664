"""Round Gaussians and a uniform background, as MDE holds them between rounds."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from ..backends.passes import Mixture
from .background import Background

FAR = 20.0  # a row is noise in any case once d² passes about this times a prototype's mean d²


@dataclass(frozen=True)
class Fit:
    centers: ndarray  # (prototypes, columns) float64
    variance: ndarray  # in each column
    rows: ndarray  # each prototype's shares of the rows, summed
    stray: float  # the background's; zero where there is none
    columns: int  # those that vary
    background: Background

    def keeping(self, kept: ndarray) -> "Fit":
        return replace(
            self, centers=self.centers[kept], variance=self.variance[kept], rows=self.rows[kept]
        )

    def joined(self, other: "Fit") -> "Fit":
        return replace(
            self,
            centers=np.vstack([self.centers, other.centers]),
            variance=np.append(self.variance, other.variance),
            rows=np.append(self.rows, other.rows),
        )

    @property
    def typical_variance(self) -> float:
        return weighted_median(self.variance, self.rows)

    @property
    def log_volume(self) -> float:
        return self.background.log_volume(self.typical_variance)

    def mixture(self) -> Mixture:
        offset = self.columns / 2 * np.log(2 * math.pi * self.variance) - np.log(self.rows)
        cost = offset.max() + FAR * (self.columns + 10) / 2
        if self.stray:
            cost = min(cost, self.log_volume - math.log(self.stray))
        base = np.median(offset)  # only differences count, and float32 should keep them
        centers = self.centers.astype(np.float32)
        return Mixture(centers, offset - base, 0.5 / self.variance, cost - base)


def likelihood(rows: ndarray, variance: ndarray, columns: int) -> ndarray:
    """The log-likelihood of each prototype's rows, under a density that sums to their number."""
    return rows * (np.log(rows) - columns / 2 * np.log(2 * math.pi * math.e * variance))


def weighted_median(values: ndarray, weights: ndarray) -> float:
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(below, below[-1] / 2)]])
