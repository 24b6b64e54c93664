"""The shapes of groups of prototypes, and their rows' profiles along the axis between two."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ..backends.passes import Cells, Passes, Projections
from ..mixture.parameters import Fit
from .valleys import LEFT, RIGHT

MOST_DIRECTIONS = 16
SHRINKAGE = 0.4  # of a covariance towards a round one, since few rows estimate it badly
THIN_SHARE = 0.95


@dataclass(frozen=True)
class Clouds:
    """Sets of rows, in coordinates along a few directions."""

    rows: ndarray
    mean: ndarray
    scatter: ndarray  # sums of outer products about the mean
    unseen: ndarray  # sums of squares in all other directions

    @property
    def spread(self) -> ndarray:
        return np.einsum("kii->k", self.scatter)

    def pooled(self, group: ndarray) -> "Clouds":
        """The union of each group's clouds. Groups are numbered without gaps."""
        add = csr_array((np.ones(len(group)), (group, np.arange(len(group))))).dot
        rows = add(self.rows)
        mean = add(self.rows[:, None] * self.mean) / rows[:, None]
        scatter = self.scatter + _outer(self.rows, self.mean - mean[group])
        scatter = add(scatter.reshape(len(group), -1)).reshape(-1, *scatter.shape[1:])
        return Clouds(rows, mean, scatter, add(self.unseen))

    def are_thin(self) -> bool:
        """Whether rows lie locally in three dimensions or fewer, where a ball can see a valley."""
        largest = np.linalg.eigvalsh(self.scatter)[:, -3:].sum(axis=1)
        return bool(np.average(largest / (self.spread + self.unseen), 0, self.rows) >= THIN_SHARE)


@dataclass(frozen=True)
class Tiling:
    """The rows, divided among the prototypes."""

    cells: Cells
    centers: ndarray
    clouds: Clouds

    def profiles(
        self, group: ndarray, groups: Clouds, a: ndarray, b: ndarray, whiten: bool
    ) -> tuple[ndarray, ndarray]:
        """For each pair of groups, a histogram with the means at LEFT and RIGHT, and a bandwidth.

        With `whiten`, the axis is Fisher's discriminant and not the line between the means.
        """
        width, gap = groups.mean.shape[1], groups.mean[b] - groups.mean[a]
        pooled = groups.scatter[a] + groups.scatter[b]
        level = np.einsum("kii->k", pooled) / width
        metric = np.eye(width) / level[:, None, None]
        if whiten:
            evened = SHRINKAGE * level[:, None, None] * np.eye(width)
            metric = np.linalg.inv((1 - SHRINKAGE) * pooled + evened)
        axes = np.einsum("kij,kj->ki", metric, gap)
        bins = (RIGHT - LEFT) / np.maximum(np.einsum("ki,ki->k", axes, gap), 1e-12)
        axes *= bins[:, None]

        entries, bandwidths = [], []
        for side, inward in ((a, 1), (b, -1)):
            rows, scatter = np.maximum(groups.rows[side], 1), groups.scatter[side]
            # A row pulls its own mean, and so the axis, its way. In many columns that alone would
            # make two peaks, so its expected pull is taken back.
            pull = np.einsum("kij,kij->k", metric, scatter) + groups.unseen[side] / level
            pull = np.minimum(bins * pull / rows**2, (RIGHT - LEFT) / 2) * whiten
            pair, prototype = _members(group, side)
            place = np.einsum(
                "ki,ki->k", axes[pair], self.centers[prototype] - groups.mean[a[pair]]
            )
            entries.append((prototype, pair, LEFT + place + inward * pull[pair]))
            variance = np.einsum("ki,ki->k", axes, np.einsum("kij,kj->ki", scatter, axes)) / rows
            bandwidths.append(0.9 * np.sqrt(variance) * rows**-0.2)  # Silverman's rule

        prototype, pair, offset = map(np.concatenate, zip(*entries, strict=True))
        order = np.argsort(prototype, kind="stable")
        starts = np.searchsorted(prototype[order], np.arange(len(group) + 1))
        projections = Projections(axes, starts, pair[order], offset[order])
        return self.cells.histograms(projections), np.minimum(*bandwidths)


def tile(backend: Passes, fit: Fit) -> Tiling:
    mixture, middle = fit.mixture(), np.average(fit.centers, 0, fit.rows)
    directions = _directions(fit, fit.centers - middle)
    cells, centers = backend.cells(mixture, directions), (mixture.centers - middle) @ directions
    sums = cells.scatter()
    rows = np.maximum(sums[:, -1, -1], 1e-9)
    shift = sums[:, :-1, -1] / rows[:, None]
    # One more row, of the prototype's own shape, keeps the scatter of a small cell invertible.
    width = directions.shape[1]
    scatter = sums[:, :-1, :-1] - _outer(rows, shift) + fit.variance[:, None, None] * np.eye(width)
    unseen = (rows + 1) * fit.variance * fit.columns - np.einsum("kii->k", scatter)
    unseen = np.maximum(unseen, 0) * (width < fit.columns)
    return Tiling(cells, centers, Clouds(rows, centers + shift, scatter, unseen))


def _directions(fit: Fit, centers: ndarray) -> ndarray:
    """The columns that vary or, if they are many, the principal axes of the centres."""
    if fit.columns <= MOST_DIRECTIONS:
        varying = np.flatnonzero(fit.background.widths)
        return (np.arange(centers.shape[1])[:, None] == varying).astype(float)
    weighted = centers * np.sqrt(fit.rows)[:, None]
    return np.linalg.svd(weighted, full_matrices=False)[2][
        : min(MOST_DIRECTIONS, len(centers) - 1)
    ].T


def _members(group: ndarray, chosen: ndarray) -> tuple[ndarray, ndarray]:
    """Every pair (i, k) with group[k] == chosen[i]."""
    sizes = np.bincount(group)
    index = np.repeat(np.arange(len(chosen)), sizes[chosen])
    shift = np.cumsum(sizes)[chosen] - np.cumsum(sizes[chosen])
    return index, np.argsort(group, kind="stable")[np.arange(len(index)) + shift[index]]


def _outer(weights: ndarray, vectors: ndarray) -> ndarray:
    return np.einsum("k,ki,kj->kij", weights, vectors, vectors)
