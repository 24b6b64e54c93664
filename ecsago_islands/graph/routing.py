"""Divides the anchors among cells, so that a row meets few of them.

A row goes to its nearest cell, as in an inverted file (Jégou and others, 2011). An anchor is listed
in each of its nearest few cells, so one near a border serves the rows on both sides.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..backends.loading import copy_rows
from ..backends.passes import NEAREST_ANCHORS, Anchors, Nearest, Routing, Spread, as_float32
from ..parallel.rows import DistributedRows
from ..utils.threads import lent_pool
from .lloyd import moved

Router = Callable[[Anchors, int], Anchors]  # for passes over so many rows

LEAST_ANCHORS = {"cpu": 256, "cuda": 4096}  # fewer are searched as quickly without cells
LEAST_WORK = 1 << 34  # multiply-adds in a pass on the CPU; with less, the exact search will do
RANKING_WORK = 16  # multiply-adds that take as long as ranking one anchor
LEAST_GPU_PAIRS = 1 << 35  # of a row and an anchor, which take about 0.1 s at any width
CELL_FACTOR = 4.0  # times the root of the anchors, which about balances the two searches
CELL_SETS = 2  # an anchor is listed in its NEAREST_ANCHORS nearest cells of each
LLOYD_ROUNDS = 3
# Of a cell's spread. In many columns a broad cell's mean is near everything, and its list long.
BIAS = 0.5


def unrouted(anchors: Anchors, _rows: int) -> Anchors:
    return anchors


def router(backend: str, spread: Spread, threads: int = 1) -> Router:
    """Gives anchors cells where those pay."""

    def route(anchors: Anchors, rows: int) -> Anchors:
        count, columns = anchors.centers.shape
        least = LEAST_WORK / (columns + RANKING_WORK) if backend == "cpu" else LEAST_GPU_PAIRS
        pays = count >= LEAST_ANCHORS[backend] and rows * count >= least
        return routed(anchors, spread, threads) if pays else anchors

    return route


def router_for(rows: DistributedRows) -> Router:
    device = rows.partition.device
    return router(device.backend, rows.spread, device.threads)


def routed(anchors: Anchors, spread: Spread, threads: int = 1) -> Anchors:
    """With new cells, which k-means places among the anchors."""
    points, count, anchors = anchors.centers, len(anchors.centers), replace(anchors, routing=None)
    resident, wanted = spread(points), round(CELL_FACTOR * math.sqrt(count))
    cells, bias = points[np.arange(wanted) * count // wanted], np.zeros(wanted, np.float32)
    for _ in range(LLOYD_ROUNDS):
        cell, nll = resident.assign(Nearest(cells, bias))
        means, sigma2 = moved(resident, cells, cell, nll - bias[cell])
        used = np.flatnonzero(np.bincount(cell))
        cells, bias = means[used], as_float32(BIAS * sigma2[used])
    if len(cells) < 2 * CELL_SETS * NEAREST_ANCHORS:  # most anchors are alike
        return anchors

    lifted = np.column_stack([cells, np.sqrt(bias)])  # a further column adds the bias to each d²
    sets = Anchors(lifted, np.arange(CELL_SETS + 1) * len(cells) // CELL_SETS)
    padded = np.zeros((count, lifted.shape[1]), np.float32)
    with lent_pool(threads) as pool:
        copy_rows(points, 0, padded[:, :-1], pool)
    homes = spread(padded).anchor_weights(sets)[0].astype(np.int64)
    own = spread(cells).anchor_weights(anchors)[0]  # so that no list is too short
    pairs = homes * count + _column(count), _column(len(cells)) * count + own
    listed = np.sort(np.concatenate(pairs, axis=None))  # far quicker than NumPy's unique
    listed = listed[np.append(True, listed[1:] > listed[:-1])]
    bounds = np.searchsorted(listed, _column(len(cells)) * count + anchors.starts)
    return replace(anchors, routing=Routing(cells, bias, bounds, (listed % count).astype(np.int32)))


def _column(count: int) -> ndarray:
    return np.arange(count)[:, None]
