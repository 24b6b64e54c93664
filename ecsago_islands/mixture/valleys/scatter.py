"""The scatter matrices of groups of components, and histograms along the axis between two."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ...backends.passes import HistogramAxes, Passes, Projection, as_float32
from ...utils.geometry import squared_norms
from ..parameters import Mixture
from .significance import LEFT, RIGHT

JUDGED_COMPONENTS = 256  # at most, for the principal axes and for the dimension
MAX_DIRECTIONS = 16  # that rows are projected on; scatter matrices grow as the square
SHRINKAGE = 0.4  # of a covariance towards a round one, since few rows estimate it badly
IN_THREE_DIRECTIONS = (
    0.95  # of the local variance in three directions, where balls can see a valley
)


@dataclass(frozen=True)
class Scatters:
    """Sets of rows, in coordinates along a few directions."""

    rows: ndarray
    mean: ndarray
    scatter: ndarray  # sums of outer products about the mean
    residual: ndarray  # sums of squares in all other directions

    @property
    def spread(self) -> ndarray:
        return np.einsum("kii->k", self.scatter)

    def pooled(self, group: ndarray) -> "Scatters":
        """Of each group's rows together. Groups are numbered without gaps."""
        add = csr_array((np.ones(len(group)), (group, np.arange(len(group))))).dot
        rows = add(self.rows)
        mean = add(self.rows[:, None] * self.mean) / rows[:, None]
        scatter = self.scatter + _outer(self.rows, self.mean - mean[group])
        scatter = add(scatter.reshape(len(group), -1)).reshape(-1, *scatter.shape[1:])
        return Scatters(rows, mean, scatter, add(self.residual))

    def separation(self, a: ndarray, b: ndarray) -> ndarray:
        """Each pair's distance, in deviations of their rows along the line between them."""
        gap = self.mean[b] - self.mean[a]
        along = np.einsum("ki,kij,kj->k", gap, self.scatter[a] + self.scatter[b], gap)
        return squared_norms(gap) / np.sqrt(
            np.maximum(along / (self.rows[a] + self.rows[b]), 1e-300)
        )

    def are_low_dimensional(self) -> bool:
        """Whether rows lie locally in three dimensions or fewer, where a ball can see a valley."""
        some = slice(None, None, -(-len(self.rows) // JUDGED_COMPONENTS))
        largest = np.linalg.eigvalsh(self.scatter[some])[:, -3:].sum(axis=1)
        share = np.average(largest / (self.spread + self.residual)[some], 0, self.rows[some])
        return bool(share >= IN_THREE_DIRECTIONS)


@dataclass(frozen=True)
class HardAssignment:
    """The rows, each given to its likeliest component."""

    projection: Projection
    centers: ndarray
    scatters: Scatters

    def profiles(
        self, group: ndarray, groups: Scatters, a: ndarray, b: ndarray, whiten: bool
    ) -> tuple[ndarray, ndarray]:
        """For each pair of groups, a histogram with the means at LEFT and RIGHT, and a bandwidth.

        With `whiten`, the axis is Fisher's discriminant and not the line between the means.
        """
        width, gap = groups.mean.shape[1], groups.mean[b] - groups.mean[a]
        pooled = groups.scatter[a] + groups.scatter[b]
        mean_variance = np.einsum("kii->k", pooled) / width
        metric = np.eye(width) / mean_variance[:, None, None]
        if whiten:
            round_part = SHRINKAGE * mean_variance[:, None, None] * np.eye(width)
            metric = np.linalg.inv((1 - SHRINKAGE) * pooled + round_part)
        axes = np.einsum("kij,kj->ki", metric, gap)
        bins = (RIGHT - LEFT) / np.maximum(np.einsum("ki,ki->k", axes, gap), 1e-12)
        axes *= bins[:, None]

        entries, bandwidths = [], []
        for side in (a, b):
            rows, scatter = np.maximum(groups.rows[side], 1), groups.scatter[side]
            pair, component = _members(group, side)
            place = np.einsum(
                "ki,ki->k", axes[pair], self.centers[component] - groups.mean[a[pair]]
            )
            entries.append((component, pair, LEFT + place))
            variance = np.einsum("ki,ki->k", axes, np.einsum("kij,kj->ki", scatter, axes)) / rows
            bandwidths.append(0.9 * np.sqrt(variance) * rows**-0.2)  # Silverman's rule

        component, pair, offset = map(np.concatenate, zip(*entries, strict=True))
        order = np.argsort(component, kind="stable")
        starts = np.searchsorted(component[order], np.arange(len(group) + 1))
        wanted = HistogramAxes(axes, starts, pair[order], offset[order])
        return self.projection.histograms(wanted), np.minimum(*bandwidths)


def hard_assignment(sample: Passes, mixture: Mixture) -> HardAssignment:
    middle = np.average(mixture.centers, 0, mixture.counts)
    directions = _directions(mixture, mixture.centers - middle)
    projection = sample.project(mixture, directions)
    centers = (as_float32(mixture.centers) - middle) @ directions
    sums = projection.scatter()
    rows = np.maximum(sums[:, -1, -1], 1e-9)
    shift = sums[:, :-1, -1] / rows[:, None]
    # One more row, of the component's own shape, keeps the scatter of a small component invertible.
    width = directions.shape[1]
    one_row = mixture.variance[:, None, None] * np.eye(width)
    scatter = sums[:, :-1, :-1] - _outer(rows, shift) + one_row
    residual = (rows + 1) * mixture.variance * mixture.dimensions - np.einsum("kii->k", scatter)
    residual = np.maximum(residual, 0) * (width < mixture.dimensions)
    return HardAssignment(projection, centers, Scatters(rows, centers + shift, scatter, residual))


def _directions(mixture: Mixture, centers: ndarray) -> ndarray:
    """The columns that vary or, if they are many, the principal axes of the centres."""
    if mixture.dimensions <= MAX_DIRECTIONS:
        varying = np.flatnonzero(mixture.noise_box)
        return (np.arange(centers.shape[1])[:, None] == varying).astype(float)
    step = -(-len(centers) // JUDGED_COMPONENTS)
    weighted = centers[::step] * np.sqrt(mixture.counts[::step])[:, None]
    axes = np.linalg.svd(weighted, full_matrices=False)[2]
    return axes[: min(MAX_DIRECTIONS, len(centers) - 1)].T


def _members(group: ndarray, chosen: ndarray) -> tuple[ndarray, ndarray]:
    """Every pair (i, k) with group[k] == chosen[i]."""
    sizes = np.bincount(group)
    index = np.repeat(np.arange(len(chosen)), sizes[chosen])
    shift = np.cumsum(sizes)[chosen] - np.cumsum(sizes[chosen])
    return index, np.argsort(group, kind="stable")[np.arange(len(index)) + shift[index]]


def _outer(weights: ndarray, vectors: ndarray) -> ndarray:
    return np.einsum("k,ki,kj->kij", weights, vectors, vectors)
