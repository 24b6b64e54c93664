"""Squared distances from a few points to one panel of points, into a tile that stays in cache.

A panel is PANEL points stored column by column. Its fixed width gives every point the same
arithmetic wherever it stands in a batch.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from ...jit import kernel
from .simd import LANES, add_squared_gap, load, splat, store

PANEL = 96
BLAS_COLUMNS = 96  # from this width on, a matrix product beats direct differences
# |x|² + |y|² - 2 x·y is kept while it is at least this share of |x|² + |y|²; below that,
# cancellation has eaten too many bits and the pair is redone directly.
TRUSTED_SHARE = np.float32(1 / 32)


@kernel
def tile_rows(columns: int) -> int:
    """Points per tile: few enough for the L1 cache, or enough to repay BLAS's packing."""
    return 48 if columns < BLAS_COLUMNS else 384


@kernel
def fill_panel(points: ndarray, panel: ndarray) -> None:
    """Transpose up to PANEL points into `panel`, repeating the last one as padding."""
    for lane in range(PANEL):
        point = points[min(lane, len(points) - 1)]
        for column in range(len(point)):
            panel[column, lane] = point[column]


@partial(kernel, forceinline=True)
def four_by_two(points: ndarray, four: Any, columns: int, panel: ndarray, left: int) -> Any:
    """Two vectors of d², from lane `left` on, for each of the points that `four` numbers."""
    i, j, k, m = four
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(0)
    for column in range(columns):
        y0, y1 = load(panel, column, left), load(panel, column, left + LANES)
        x = splat(points[np.uintp(i), column])
        a0, a1 = add_squared_gap(a0, y0, x), add_squared_gap(a1, y1, x)
        x = splat(points[np.uintp(j), column])
        b0, b1 = add_squared_gap(b0, y0, x), add_squared_gap(b1, y1, x)
        x = splat(points[np.uintp(k), column])
        c0, c1 = add_squared_gap(c0, y0, x), add_squared_gap(c1, y1, x)
        x = splat(points[np.uintp(m), column])
        d0, d1 = add_squared_gap(d0, y0, x), add_squared_gap(d1, y1, x)
    return (a0, a1), (b0, b1), (c0, c1), (d0, d1)


@kernel
def _by_differences(points: ndarray, panel: ndarray, tile: ndarray) -> None:
    last = len(points) - 1
    for i in range(0, len(points), 4):
        four = i, min(i + 1, last), min(i + 2, last), min(i + 3, last)
        for left in range(0, PANEL, 2 * LANES):
            d2 = four_by_two(points, four, points.shape[1], panel, left)
            for j in range(4):
                store(tile, four[j], left, d2[j][0])
                store(tile, four[j], left + LANES, d2[j][1])


@partial(kernel, fastmath={"reassoc", "contract"})
def _norm2(point: ndarray) -> np.float32:
    total = np.float32(0)
    for column in range(len(point)):
        total += point[column] * point[column]
    return total


@kernel
def _by_product(points: ndarray, panel: ndarray, tile: ndarray) -> None:
    np.dot(points, panel, tile[: len(points)])
    panel_norms = np.zeros(PANEL, np.float32)
    for column in range(len(panel)):
        for lane in range(PANEL):
            panel_norms[lane] += panel[column, lane] * panel[column, lane]
    exact = np.empty((1, PANEL), np.float32)
    for i in range(len(points)):
        norm = _norm2(points[i])
        doubtful = 0
        for lane in range(PANEL):
            norms = norm + panel_norms[lane]
            tile[i, lane] = norms - np.float32(2) * tile[i, lane]
            doubtful += tile[i, lane] < TRUSTED_SHARE * norms
        if doubtful:
            _by_differences(points[i : i + 1], panel, exact)
            for lane in range(PANEL):
                if tile[i, lane] < TRUSTED_SHARE * (norm + panel_norms[lane]):
                    tile[i, lane] = exact[0, lane]


@kernel
def fill_tile(points: ndarray, panel: ndarray, tile: ndarray) -> None:
    """tile[i, lane] = squared distance from points[i] to the panel's point in `lane`."""
    if points.shape[1] < BLAS_COLUMNS:
        _by_differences(points, panel, tile)
    else:
        _by_product(points, panel, tile)
