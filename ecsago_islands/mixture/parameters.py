"""The mixture: round Gaussian components, and noise that is uniform over a box."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy import ndarray

FAR = 20.0  # times a component's mean d², beyond which a row is noise even with no background


@dataclass(frozen=True)
class Mixture:
    """Make one with `make_mixture`, and change it with its methods, which keep `offset` and
    `noise_nll` in step. Passes take it as their `Components`.
    """

    centers: ndarray  # (components, columns)
    variance: ndarray  # of each component, in each column
    counts: ndarray  # each component's responsibilities, summed over the rows
    dimensions: int  # the columns that vary
    # Negative log-densities, at each centre and of the noise, up to a shared constant.
    offset: ndarray
    noise_nll: float
    # Only fitting needs these two, so a result file does not keep them.
    noise_count: float = 0.0  # zero where there is no noise component
    noise_box: ndarray = field(default_factory=lambda: np.empty(0))  # its width in each column

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def rate(self) -> ndarray:
        return 0.5 / self.variance

    @property
    def typical_variance(self) -> float:
        return weighted_median(self.variance, self.counts)

    @property
    def log_volume(self) -> float:
        """Of the noise's box. No column counts as narrower than a typical component, or a nearly
        constant column would make the noise denser than any cluster.
        """
        narrowest = uniform_width(self.typical_variance)
        return float(np.log(np.maximum(self.noise_box[self.noise_box > 0], narrowest)).sum())

    def updated(self, **parameters: Any) -> "Mixture":
        """With the given parameters changed, and the densities worked out again."""
        new = replace(self, **parameters)
        if not len(new):
            return new
        offset = new.dimensions / 2 * np.log(2 * math.pi * new.variance) - np.log(new.counts)
        noise_nll = offset.max() + FAR * (new.dimensions + 10) / 2
        if new.noise_count:
            noise_nll = min(noise_nll, new.log_volume - math.log(new.noise_count))
        base = np.median(offset)  # only differences count, and float32 should keep them
        return replace(new, offset=offset - base, noise_nll=noise_nll - base)

    def subset(self, kept: ndarray) -> "Mixture":
        """Some of the components. They and the noise keep the densities that they had."""
        arrays = ("centers", "variance", "counts", "offset")
        return replace(self, **{name: getattr(self, name)[kept] for name in arrays})

    def joined(self, other: "Mixture") -> "Mixture":
        return self.updated(
            centers=np.vstack([self.centers, other.centers]),
            variance=np.append(self.variance, other.variance),
            counts=np.append(self.counts, other.counts),
        )


def make_mixture(
    centers: ndarray, variance: ndarray, counts: ndarray, noise_count: float, noise_box: ndarray
) -> Mixture:
    """`noise_box` is zero in the columns that are constant."""
    dimensions, unset = int(np.count_nonzero(noise_box)), np.empty(0)
    return Mixture(
        centers, variance, counts, dimensions, unset, 0, noise_count, noise_box
    ).updated()


def log_likelihood(counts: ndarray, variance: ndarray, dimensions: int) -> ndarray:
    """Of each component's rows, under a density that integrates to their count."""
    return counts * (np.log(counts) - dimensions / 2 * np.log(2 * math.pi * math.e * variance))


def uniform_width(variance: float) -> float:
    """The width of the uniform density that equals a Gaussian's at its typical row."""
    return math.sqrt(2 * math.pi * math.e * variance)


def weighted_median(values: ndarray, weights: ndarray) -> float:
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(below, below[-1] / 2)]])
