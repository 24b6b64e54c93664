"""Groups of identical rows. One that lies in no cluster is a cluster of its own."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ...backends.passes import Anchors, Spread
from ...sizing import LOW_DIMENSION
from ...utils.geometry import distances2, squared_norms

SETS, NEIGHBORS = 4, 16
GROUP_EXCESS = 5.0  # times the usual row's copies, so that equal weights make no groups
MAJOR_GROUP_SHARE, MIN_MAJOR_GROUP = 0.02, 16  # so many copies are a group, whatever is usual
GROUP_PROBES = 256  # rows that show how far out a cluster's own rows lie
USUAL_ROWS = 0.98  # of those; a group that is odder than all of these lies apart
GROUP_MARGIN = 1.2  # times the median row's oddness, or every 50th group of a tight cluster would
NARROW_GROUP_MARGIN = 10.0  # over the columns, is added to 1 instead: in few, oddness varies widely
GROUP_RADIUS2 = 0.05  # of the d² between neighbours, so that a group takes few other rows
LONE_RADIUS2 = 2.0**-12  # of the d² between groups, where there is little else
MIN_OTHERS = 32  # rows; fewer cannot show what a cluster is like


@dataclass(frozen=True)
class DuplicateGroups:
    points: ndarray
    apart: ndarray  # whether each lies in no cluster, to judge by its neighbours
    radius2: ndarray  # a d² within which a row may count as one of its copies


def are_groups(copies: ndarray, min_size: float) -> ndarray:
    """Which distinct rows have enough copies for a cluster, and far more than is usual."""
    unusual = copies >= GROUP_EXCESS * np.median(copies)
    major = copies >= max(MAJOR_GROUP_SHARE * copies.sum(), MIN_MAJOR_GROUP)
    return (copies >= min_size) & (unusual | major)


def judged(points: ndarray, others: ndarray, spread: Spread, rng: Generator) -> DuplicateGroups:
    """`others` are some of the other distinct rows, in random order."""
    dimensions = int(np.count_nonzero(np.ptp(np.vstack([points, others]), axis=0)))
    if len(others) < MIN_OTHERS:  # too few to show what a cluster is like
        d2 = distances2(points, np.vstack([points, others]))
        np.fill_diagonal(d2, np.inf)
        apart, radius2 = (
            np.ones(len(points), bool),
            np.median(d2.min(axis=1)) * LONE_RADIUS2,
        )
    else:
        apart, d2 = _apart(points, others, dimensions, spread, rng)
        radius2 = d2 * GROUP_RADIUS2 * min(1, 2 / dimensions)
    # The radius must be greater than float32's steps, however far out it lies.
    least2 = dimensions * np.square(2.0**-18 * np.abs(points).max(axis=1), dtype=float)
    return DuplicateGroups(points, apart, np.maximum(radius2, least2))


def _apart(
    duplicates: ndarray, others: ndarray, dimensions: int, spread: Spread, rng: Generator
) -> tuple[ndarray, ndarray]:
    """Which groups lie in no cluster, and a d² that is small for their place and for a cluster."""
    # Each set gives its few nearest, so several sets give more for the same work.
    anchors = Anchors(others, np.arange(SETS + 1) * len(others) // SETS)

    def neighbors(points: ndarray, skipped: int) -> tuple[ndarray, ndarray]:
        """Their numbers, nearest first, and their mean d²."""
        nearest = spread(points).anchor_weights(anchors)[0]
        d2 = np.array([squared_norms(others[one] - points) for one in nearest.T], float).T
        order = np.argsort(d2, axis=1, kind="stable")[:, skipped:][:, :NEIGHBORS]
        return np.take_along_axis(nearest, order, 1), np.take_along_axis(d2, order, 1).mean(axis=1)

    def oddness(points: ndarray, skipped: int) -> tuple[ndarray, ndarray]:
        """The mean d² to the neighbours, and that among them, over their own; and the first alone.

        The first is a local outlier factor. The second is large between clusters.
        """
        nearest, d2 = neighbors(points, skipped)
        some = nearest[:, :: NEIGHBORS // SETS]
        theirs = neighbors(others[some.ravel()], 1)[1].reshape(some.shape).mean(axis=1)
        among = others[nearest].var(axis=1, dtype=float).sum(axis=1)
        return np.array([d2, among]) / np.maximum(theirs, 1e-300), d2

    usual, usual_d2 = oddness(others[:GROUP_PROBES], 1)  # a row is its own nearest
    middle, far = np.quantile(usual, [0.5, USUAL_ROWS], axis=1, keepdims=True)
    odd, d2 = oddness(duplicates, 0)
    margin = max(GROUP_MARGIN, 1 + NARROW_GROUP_MARGIN / dimensions)
    apart = (odd > np.maximum(far, margin * middle)).any(axis=0)
    # Among noise a group has usual neighbours, but they are as far as a uniform point's. In a few
    # columns so are a cluster's, and there the mixture tells which groups lie in noise.
    if dimensions > LOW_DIMENSION:
        low, high = others.min(axis=0), others.max(axis=0)
        uniform = low + (high - low) * rng.random((GROUP_PROBES, len(low)), np.float32)
        lone = np.quantile(neighbors(uniform, 0)[1], 1 - USUAL_ROWS)
        apart |= d2 > max(lone, margin * np.median(usual_d2))
    return apart, np.minimum(d2, np.median(usual_d2))
