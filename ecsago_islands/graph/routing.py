"""Divides the anchors among cells, so that a row meets few of them.

A row goes to its nearest cell, as in an inverted file (Jégou and others, 2011). An anchor is listed
in each of its nearest few cells, so one near a border serves the rows on both sides.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..backends.passes import NEAREST_ANCHORS, Anchors, Nearest, Routing, Spread, as_float32
from ..parallel.rows import DistributedRows
from ..utils.geometry import group_moments

Router = Callable[[Anchors], Anchors]

LEAST_ANCHORS = 256  # fewer are searched as quickly without cells
LEAST_WORK = 1 << 34  # multiply-adds in a pass; with less, the exact search is quick enough
RANKING_WORK = 16  # multiply-adds that take as long as ranking one anchor
CELL_FACTOR = 4.0  # times the root of the anchors, which about balances the two searches
CELL_SETS = 2  # an anchor is listed in its NEAREST_ANCHORS nearest cells of each
LLOYD_ROUNDS = 3
# Of a cell's spread. In many columns a broad cell's mean is near everything, and its list long.
BIAS = 0.5


def unrouted(anchors: Anchors) -> Anchors:
    return anchors


def least_routed(rows: DistributedRows) -> float:
    """The anchors from which cells pay. The CUDA backend has no use for them."""
    if rows.partition.device.backend != "cpu":
        return math.inf
    return max(LEAST_WORK / (rows.shape[0] * (rows.shape[1] + RANKING_WORK)), LEAST_ANCHORS)


def router(least: float, spread: Spread) -> Router:
    return lambda anchors: routed(anchors, spread) if len(anchors.centers) >= least else anchors


def router_for(rows: DistributedRows) -> Router:
    return router(least_routed(rows), rows.spread)


def routed(anchors: Anchors, spread: Spread) -> Anchors:
    """With new cells, which k-means places among the anchors."""
    points, count, anchors = anchors.centers, len(anchors.centers), replace(anchors, routing=None)
    resident, wanted = spread(points), round(CELL_FACTOR * math.sqrt(count))
    cells, bias = points[np.arange(wanted) * count // wanted], np.zeros(wanted, np.float32)
    for _ in range(LLOYD_ROUNDS):
        _, cell, sizes = np.unique(
            resident.assign(Nearest(cells, bias))[0], return_inverse=True, return_counts=True
        )
        means, squares = group_moments(points, np.ones(count), cell)
        cells, bias = as_float32(means), as_float32(BIAS * np.maximum(squares, 0) / sizes)
    if len(cells) < 2 * CELL_SETS * NEAREST_ANCHORS:  # most anchors are alike
        return anchors

    lifted = np.column_stack([cells, np.sqrt(bias)])  # a further column adds the bias to each d²
    sets = Anchors(lifted, np.arange(CELL_SETS + 1) * len(cells) // CELL_SETS)
    homes = spread(np.pad(points, ((0, 0), (0, 1)))).anchor_weights(sets)[0].astype(np.int64)
    own = spread(cells).anchor_weights(anchors)[0]  # so that no list is too short
    pairs = homes * count + _column(count), _column(len(cells)) * count + own
    listed = np.unique(np.concatenate(pairs, axis=None))
    bounds = np.searchsorted(listed, _column(len(cells)) * count + anchors.starts)
    return replace(anchors, routing=Routing(cells, bias, bounds, (listed % count).astype(np.int32)))


def _column(count: int) -> ndarray:
    return np.arange(count)[:, None]
