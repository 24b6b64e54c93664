"""Whether the mixture suits the rows. It does where they are low-dimensional, or in round clusters.

Real data in many columns is neither: its rows vary in many directions, but not alike in all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.passes import NEAREST_ANCHORS, Anchors, Passes
from ..sizing import LOW_DIMENSION
from ..utils.geometry import squared_norms
from .noise import uniform_probes

ROUND = 0.85  # of the columns vary alike in a round cluster: 0.95 or more if it is, else under 0.75
LOCALLY_ROUND = 0.5  # the same among near neighbours; generous, as a wrong yes costs only time
MIN_LONE_SHARE = 0.01  # of rows as far from any other as uniform points are: a sign of noise
SUITABILITY_PROBES = 512  # rows whose neighbours are looked at
QUARTETS = 4096  # of rows, which measure a dimension to within 3%


@dataclass(frozen=True)
class LocalShape:
    low_dimensional_or_round: bool
    noisy: bool  # some rows are as far from any other as uniform points would be


def local_shape(
    rows: ndarray, spread: Callable[[ndarray], Passes], dimensions: int, rng: Generator
) -> LocalShape:
    """What the neighbourhoods of `rows`, which are in random order, are like."""
    own = rows[:SUITABILITY_PROBES]
    probes = np.vstack([own, uniform_probes(rows.min(axis=0), rows.max(axis=0), rng)[: len(own)]])
    nearest = spread(probes).anchor_weights(Anchors(rows, np.array([0, len(rows)])))[0]
    neighbors = rows[nearest[: len(own), 1:NEAREST_ANCHORS]]  # a row's nearest is itself
    uniform_d2 = squared_norms(rows[nearest[len(own) :, 0]] - probes[len(own) :])
    lone = np.mean(squared_norms(neighbors[:, 0] - own) >= np.quantile(uniform_d2, 0.1))
    local = dimension(neighbors[:, :4])
    is_round = local > LOCALLY_ROUND * dimensions
    return LocalShape(local < LOW_DIMENSION or is_round, bool(lone > MIN_LONE_SHARE))


def clusters_are_round(rows: ndarray, labels: ndarray, dimensions: int, rng: Generator) -> bool:
    """Whether a cluster's rows vary alike in all `dimensions`, as the mixture takes them to.

    The tail of the angles is tested, since that shows even a minority that is not round.
    """
    draws = -(-4 * QUARTETS // len(rows))
    quartets = np.vstack([_quartets(labels, rng) for _ in range(draws)])
    chosen = rng.permutation(quartets)[:QUARTETS]
    return not len(chosen) or dimension(rows[chosen], 0.9) >= ROUND * dimensions


def dimension(quartets: ndarray, quantile: float = 0.5) -> float:
    """The number of directions in which rows vary, from sets of four of shape (sets, 4, columns).

    In a round Gaussian of d dimensions, the arctanh of the cosine between two differences is
    nearly normal, with a variance of 1 / (d - 1.7). That is fitted to a `quantile` of their sizes.
    """
    cosine = np.clip(np.sqrt(np.quantile(_cosines2(quartets), quantile)), 1e-9, 1 - 1e-9)
    return float(1.7 + (NormalDist().inv_cdf(0.5 + quantile / 2) / np.arctanh(cosine)) ** 2)


def _cosines2(quartets: ndarray) -> ndarray:
    """Between the two differences that each of the three pairings of four rows gives."""
    first = quartets[:, [0, 0, 0]] - quartets[:, [1, 2, 3]]
    second = quartets[:, [2, 1, 1]] - quartets[:, [3, 3, 2]]
    product, norm1, norm2 = (
        np.einsum("ijk,ijk->ij", a, b, dtype=float)
        for a, b in ((first, second), (first, first), (second, second))
    )
    return product**2 / np.maximum(norm1 * norm2, 1e-300)


def _quartets(labels: ndarray, rng: Generator) -> ndarray:
    """Disjoint sets of four row numbers, each from one cluster. Noise is left out."""
    order = np.lexsort((rng.random(len(labels)), labels))
    order = order[len(order) % 4 :].reshape(-1, 4)
    return order[(labels[order[:, 0]] == labels[order[:, 3]]) & (labels[order[:, 0]] >= 0)]
