"""The parts that the front groups, and what it costs to put two in one cluster.

A part is a prototype, or several that are each too small to be a cluster.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ...backends.front_steps import MOST_PARTS
from ...mixture.model import Model
from ...utils.geometry import distances2, squared_norms

USUAL_PARTS = 256  # more, up to MOST_PARTS, only where the clusters are many
VALLEY_POWER, MOST_VALLEY = 4, 64.0


@dataclass(frozen=True)
class Parts:
    """A cluster's misfit is the sum of `pairs` over all its ordered pairs, divided by its rows.

    With straight distances, that would be its rows' sum of squares about their mean.
    """

    rows: ndarray
    pairs: ndarray  # (parts, parts), scaled so that the misfit of all in one cluster is 1
    grain: float  # the most that halving one round part would take off the misfit
    separate: bool  # whether each part is a whole cluster


def make_parts(model: Model, owned: ndarray, min_size: int) -> tuple[Parts, ndarray]:
    """The parts, and each prototype's. `owned` counts each prototype's rows."""
    most = int(np.clip(2 * (model.cluster.max() + 1), USUAL_PARTS, MOST_PARTS))
    part, rows, centers, sigma2, cluster = _pooled(model, owned, min_size, most)
    d2, scales = distances2(centers, centers), np.add.outer(sigma2, sigma2)
    # A step between two clusters costs more the clearer their parts stand of each other.
    valley = np.clip(d2 / (2 * scales), 1, MOST_VALLEY ** (1 / VALLEY_POWER)) ** VALLEY_POWER
    steps = d2 * np.where(cluster[:, None] == cluster, 1, valley)
    pairs = np.outer(rows, rows) * (shortest_paths(steps) + scales) / 2
    whole = pairs.sum() / rows.sum()
    grain = 2 / math.pi * (rows * sigma2).max() / centers.shape[1]
    return Parts(rows, pairs / whole, grain / whole, len(set(cluster)) == len(rows)), part


def shortest_paths(steps: ndarray) -> ndarray:
    """The least sum of steps between each two parts, by way of any others.

    Steps are squared lengths, so many short ones cost less than a leap: a curve holds together.
    """
    from scipy.sparse import csgraph  # only a run with a front waits for this import

    return csgraph.floyd_warshall(csgraph.csgraph_from_dense(steps, np.inf), directed=False)


def _pooled(model: Model, owned: ndarray, min_size: int, most: int) -> tuple[ndarray, ...]:
    """The smallest part joins the nearest, of its own cluster if it can, until none is too small
    and there are no more than `most`.
    """
    rows, centers, sigma2 = owned.astype(float), model.centers.astype(float), model.sigma2.copy()
    part, alive = np.arange(len(rows)), np.arange(len(rows))
    while len(alive) > most or (len(alive) > 1 and rows[alive].min() < min_size):
        small = alive[rows[alive].argmin()]
        alive = alive[alive != small]
        fellows = alive[model.cluster[alive] == model.cluster[small]]
        near = fellows if len(fellows) else alive
        d2 = squared_norms(centers[near] - centers[small])
        home = near[d2.argmin()]
        rows[home] += rows[small]
        share = rows[small] / max(rows[home], 1)
        sigma2[home] += share * (sigma2[small] - sigma2[home] + (1 - share) * d2.min())
        centers[home] += share * (centers[small] - centers[home])
        part[part == small] = home
    kept = (values[alive] for values in (rows, centers, sigma2, model.cluster))
    return np.searchsorted(alive, part), *kept
