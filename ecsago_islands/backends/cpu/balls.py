"""Passes in which each vector lane owns a centre and the rows stream past."""

from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from ...utils.jit import kernel
from ..passes import RADIAL_BIN_BITS, RADIAL_BINS
from .distances import PANEL, WIDE, fill_tile, four_by_two, tile_rows
from .simd import LANES, add, less_bits, load, lowest_bit, splat, store, where_less

RUN = 384  # rows summed in float32 before they join the float64 total


@partial(kernel, forceinline=True)
def _tally(sums: Any, d2: Any, radius2: Any) -> Any:
    count, total = sums
    return (
        where_less(d2, radius2, add(count, splat(1)), count),
        where_less(d2, radius2, add(total, d2), total),
    )


@partial(kernel, forceinline=True)
def _sums_in_registers(
    block: ndarray, columns: int, panel: ndarray, radii2: ndarray, p: int, part: ndarray
) -> None:
    """For a multiple of four rows. When they are short, storing a tile would double the work."""
    for left in range(0, PANEL, 2 * LANES):
        right = left + LANES
        first = second = splat(0), splat(0)
        for i in range(0, len(block), 4):
            d2 = four_by_two(block, (i, i + 1, i + 2, i + 3), columns, panel, left, False)
            for j in range(4):
                first = _tally(first, d2[j][0], load(radii2, p, left))
                second = _tally(second, d2[j][1], load(radii2, p, right))
        for kind in range(2):
            store(part, kind, left, first[kind])
            store(part, kind, right, second[kind])


@kernel
def ball_sums(rows: ndarray, panels: ndarray, radii2: ndarray, sums: ndarray) -> None:
    """Add to sums[0] the count, and to sums[1] the d², of the rows inside each ball."""
    columns, tile = rows.shape[1], np.empty((RUN, PANEL), np.float32)
    part = np.empty((2, PANEL), np.float32)
    for start in range(0, len(rows), RUN):
        block = rows[start : start + RUN]
        for p in range(len(panels)):
            if columns == 2 and len(block) % 4 == 0:  # as a constant, it costs no loop
                _sums_in_registers(block, 2, panels[p], radii2, p, part)
            elif columns < WIDE and len(block) % 4 == 0:
                _sums_in_registers(block, columns, panels[p], radii2, p, part)
            else:
                fill_tile(block, panels[p], np.intp(PANEL), tile)
                for lane in range(0, PANEL, LANES):
                    found = splat(0), splat(0)
                    for i in range(len(block)):
                        found = _tally(found, load(tile, i, lane), load(radii2, p, lane))
                    store(part, 0, lane, found[0])
                    store(part, 1, lane, found[1])
            for kind in range(2):
                for lane in range(PANEL):
                    sums[kind, p, lane] += part[kind, lane]


@kernel
def _find_hits(tile: ndarray, length: int, radii2: ndarray, p: int, hits: ndarray) -> int:
    """List the flat places in the tile's first rows that lie inside panel p's balls."""
    found, half = 0, PANEL // 2
    for i in range(length):
        for first in (0, half):
            bits = 0
            for lane in range(0, half, LANES):
                bits |= (
                    less_bits(load(tile, i, first + lane), load(radii2, p, first + lane)) << lane
                )
            while bits:
                hits[np.uintp(found)] = i * PANEL + first + lowest_bit(bits)
                found += 1
                bits &= bits - 1
    return found


@kernel
def radial_histograms(rows: ndarray, panels: ndarray, outer2: ndarray, counts: ndarray) -> None:
    """Add to counts[centre, bin] the rows in each bin."""
    step = tile_rows(rows.shape[1])
    tile = np.zeros((step, PANEL), np.float32)
    hits = np.empty(tile.size, np.uint32)
    tile_bits, outer_bits = tile.reshape(-1).view(np.int32), outer2.view(np.int32)
    for p in range(len(panels)):  # outermost, so that one panel's counts stay in cache
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            fill_tile(block, panels[p], len(counts) - p * PANEL, tile)
            for hit in hits[: _find_hits(tile, len(block), outer2, p, hits)]:
                lane = hit % np.uint32(PANEL)
                below = (outer_bits[p, lane] - 1 - tile_bits[hit]) >> RADIAL_BIN_BITS
                counts[p * PANEL + lane, max(RADIAL_BINS - 1 - below, 0)] += 1


@kernel
def mean_shift_sums(
    rows: ndarray,
    centers: ndarray,
    panels: ndarray,
    radii2: ndarray,
    factors: ndarray,
    sums: ndarray,
) -> None:
    """Add to each centre's sums the offsets of the rows inside its ball, in steps of which it has
    `factors` to a unit, and their count.
    """
    columns, step = rows.shape[1], tile_rows(rows.shape[1])
    tile = np.zeros((step, PANEL), np.float32)
    hits = np.empty(tile.size, np.uint32)
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        for p in range(len(panels)):
            fill_tile(block, panels[p], len(centers) - p * PANEL, tile)
            for hit in hits[: _find_hits(tile, len(block), radii2, p, hits)]:
                i, k = np.intp(hit) // PANEL, p * PANEL + np.intp(hit) % PANEL
                for column in range(columns):
                    sums[k, column] += np.rint(factors[k] * (block[i, column] - centers[k, column]))
                sums[k, columns] += 1
