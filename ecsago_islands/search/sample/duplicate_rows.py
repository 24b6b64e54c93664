"""Piles of identical rows. One that lies in no cluster is a cluster of its own."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ... import tuning
from ...backends.passes import Anchors, Spread
from ...utils.geometry import distances2, squared_norms

SETS, NEIGHBORS = 4, 16


@dataclass(frozen=True)
class Piles:
    points: ndarray
    apart: ndarray  # whether each lies in no cluster, to judge by its neighbours
    radius2: ndarray  # a d² within which a row may count as one of its copies


def are_piles(copies: ndarray, min_size: float) -> ndarray:
    """Which distinct rows have enough copies for a cluster, and far more than is usual."""
    unusual = copies >= tuning.PILE_EXCESS * np.median(copies)
    major = copies >= max(tuning.MAJOR_PILE_SHARE * copies.sum(), tuning.MIN_MAJOR_PILE)
    return (copies >= min_size) & (unusual | major)


def judged(points: ndarray, others: ndarray, spread: Spread, rng: Generator) -> Piles:
    """`others` are some of the other distinct rows, in random order."""
    dimensions = int(np.count_nonzero(np.ptp(np.vstack([points, others]), axis=0)))
    if len(others) < tuning.MIN_OTHERS:  # too few to show what a cluster is like
        d2 = distances2(points, np.vstack([points, others]))
        np.fill_diagonal(d2, np.inf)
        apart, radius2 = (
            np.ones(len(points), bool),
            np.median(d2.min(axis=1)) * tuning.LONE_PILE_RADIUS2,
        )
    else:
        apart, d2 = _apart(points, others, dimensions, spread, rng)
        radius2 = d2 * tuning.PILE_RADIUS2 * min(1, 2 / dimensions)
    # The radius must be greater than float32's steps, however far out it lies.
    least2 = dimensions * np.square(2.0**-18 * np.abs(points).max(axis=1), dtype=float)
    return Piles(points, apart, np.maximum(radius2, least2))


def _apart(
    piles: ndarray, others: ndarray, dimensions: int, spread: Spread, rng: Generator
) -> tuple[ndarray, ndarray]:
    """Which piles lie in no cluster, and a d² that is small for their place and for a cluster."""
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

    usual, usual_d2 = oddness(others[: tuning.PILE_PROBES], 1)  # a row is its own nearest
    middle, far = np.quantile(usual, [0.5, tuning.USUAL_ROWS], axis=1, keepdims=True)
    odd, d2 = oddness(piles, 0)
    margin = max(tuning.PILE_MARGIN, 1 + tuning.NARROW_PILE_MARGIN / dimensions)
    apart = (odd > np.maximum(far, margin * middle)).any(axis=0)
    # Among noise a pile has usual neighbours, but they are as far as a uniform point's. In a few
    # columns so are a cluster's, and there the mixture tells which piles lie in noise.
    if dimensions > tuning.LOCALLY_THIN:
        low, high = others.min(axis=0), others.max(axis=0)
        uniform = low + (high - low) * rng.random((tuning.PILE_PROBES, len(low)), np.float32)
        lone = np.quantile(neighbors(uniform, 0)[1], 1 - tuning.USUAL_ROWS)
        apart |= d2 > max(lone, margin * np.median(usual_d2))
    return apart, np.minimum(d2, np.median(usual_d2))
