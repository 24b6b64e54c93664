"""Squared distances from a few points to one panel of points, into a tile that stays in cache.

A panel is PANEL points stored column by column.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from ...utils.jit import kernel
from .simd import LANES, add_product, add_squared_gap, load, splat, store

PANEL = 96
WIDE = 96  # from this many columns on, a matrix product beats direct differences
# |x|² + |y|² - 2 x·y is kept while it is at least this share of |x|² + |y|²; below that,
# cancellation has eaten too many bits and the pair is redone directly.
TRUSTED_SHARE = np.float32(1 / 32)
REGISTER_BLOCK = 8 if LANES == 16 else 4  # points: AVX-512 has 32 registers, and AVX2 16


@kernel
def tile_rows(columns: int) -> int:
    """Points per tile: few enough for the L1 cache, or enough to repay the panel's norms."""
    return 48 if columns < WIDE else 384


@kernel
def fill_panel(points: ndarray, panel: ndarray) -> None:
    """Transpose up to PANEL points into `panel`, repeating the last one as padding."""
    for lane in range(PANEL):
        point = points[min(lane, len(points) - 1)]
        for column in range(len(point)):
            panel[column, lane] = point[column]


@partial(kernel, forceinline=True)
def _step(totals: Any, y0: Any, y1: Any, value: np.float32, product: bool) -> Any:
    x = splat(value)
    if product:
        return add_product(totals[0], y0, x), add_product(totals[1], y1, x)
    return add_squared_gap(totals[0], y0, x), add_squared_gap(totals[1], y1, x)


@partial(kernel, forceinline=True)
def four_by_two(
    points: ndarray, four: Any, columns: int, panel: ndarray, left: int, product: bool
) -> Any:
    """Two vectors of d² or x·y, from lane `left` on, for each of the points that `four` numbers."""
    a = b = c = d = splat(0), splat(0)
    for column in range(columns):
        y0, y1 = load(panel, column, left), load(panel, column, left + LANES)
        a = _step(a, y0, y1, points[np.uintp(four[0]), column], product)
        b = _step(b, y0, y1, points[np.uintp(four[1]), column], product)
        c = _step(c, y0, y1, points[np.uintp(four[2]), column], product)
        d = _step(d, y0, y1, points[np.uintp(four[3]), column], product)
    return a, b, c, d


@partial(kernel, forceinline=True)
def _four_from(first: int, last: int) -> Any:
    return min(first, last), min(first + 1, last), min(first + 2, last), min(first + 3, last)


@kernel
def _by_differences(points: ndarray, panel: ndarray, lanes: int, tile: ndarray) -> None:
    last = len(points) - 1
    for left in range(0, lanes, 2 * LANES):
        for i in range(0, len(points), 4):
            four = _four_from(i, last)
            found = four_by_two(points, four, points.shape[1], panel, left, False)
            for j in range(4):
                store(tile, four[j], left, found[j][0])
                store(tile, four[j], left + LANES, found[j][1])


@partial(kernel, forceinline=True)
def _add_products(totals: Any, ys: Any, value: np.float32) -> Any:
    x = splat(value)
    return (
        add_product(totals[0], ys[0], x),
        add_product(totals[1], ys[1], x),
        add_product(totals[2], ys[2], x),
    )


@partial(kernel, forceinline=True)
def _add_four(totals: Any, ys: Any, points: ndarray, four: Any, column: int) -> Any:
    return (
        _add_products(totals[0], ys, points[np.uintp(four[0]), column]),
        _add_products(totals[1], ys, points[np.uintp(four[1]), column]),
        _add_products(totals[2], ys, points[np.uintp(four[2]), column]),
        _add_products(totals[3], ys, points[np.uintp(four[3]), column]),
    )


@kernel
def _products(points: ndarray, panel: ndarray, lanes: int, tile: ndarray) -> None:
    """REGISTER_BLOCK points by three vectors at a time, whose sums stay in registers."""
    zeros, last = (splat(0), splat(0), splat(0)), len(points) - 1
    for i in range(0, len(points), REGISTER_BLOCK):
        upper, lower = _four_from(i, last), _four_from(i + 4, last)
        for left in range(0, lanes, 3 * LANES):
            upper_sums = lower_sums = zeros, zeros, zeros, zeros
            for k in range(points.shape[1]):
                ys = (
                    load(panel, k, left),
                    load(panel, k, left + LANES),
                    load(panel, k, left + 2 * LANES),
                )
                upper_sums = _add_four(upper_sums, ys, points, upper, k)
                if REGISTER_BLOCK > 4:
                    lower_sums = _add_four(lower_sums, ys, points, lower, k)
            for j in range(4):
                for part in range(3):
                    store(tile, upper[j], left + part * LANES, upper_sums[j][part])
                    if REGISTER_BLOCK > 4:
                        store(tile, lower[j], left + part * LANES, lower_sums[j][part])


@partial(kernel, fastmath={"reassoc", "contract"})
def _norm2(point: ndarray) -> np.float32:
    total = np.float32(0)
    for column in range(len(point)):
        total += point[column] * point[column]
    return total


@kernel
def _from_products(points: ndarray, panel: ndarray, lanes: int, tile: ndarray) -> None:
    panel_norms = np.zeros(PANEL, np.float32)
    for column in range(len(panel)):
        for lane in range(PANEL):
            panel_norms[lane] += panel[column, lane] * panel[column, lane]
    exact = np.empty((1, PANEL), np.float32)
    for i in range(len(points)):
        norm = _norm2(points[i])
        doubtful = 0
        for lane in range(lanes):
            norms = norm + panel_norms[lane]
            tile[i, lane] = norms - np.float32(2) * tile[i, lane]
            doubtful += tile[i, lane] < TRUSTED_SHARE * norms
        if doubtful:
            _by_differences(points[i : i + 1], panel, lanes, exact)
            for lane in range(lanes):
                if tile[i, lane] < TRUSTED_SHARE * (norm + panel_norms[lane]):
                    tile[i, lane] = exact[0, lane]


@kernel
def fill_tile(points: ndarray, panel: ndarray, lanes: int, tile: ndarray) -> None:
    """tile[i, lane] = d² from points[i] to the panel's point in `lane`, alike in every lane.

    Lanes from `lanes` on may be left as they were.
    """
    if points.shape[1] < WIDE:
        _by_differences(points, panel, min(lanes, PANEL), tile)
    else:
        filled = min(lanes + -lanes % (3 * LANES), PANEL)
        _products(points, panel, filled, tile)
        _from_products(points, panel, filled, tile)
