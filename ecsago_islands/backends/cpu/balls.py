"""Passes in which each vector lane owns a centre and the rows stream past."""

import numpy as np
from numpy import ndarray

from ...jit import kernel
from ..protocol import RUNG_BITS, RUNGS
from .distances import PANEL, fill_tile, tile_rows
from .simd import LANES, add, less_bits, load, lowest_bit, splat, store, where_less


@kernel
def ball_sums(rows: ndarray, panels: ndarray, radii2: ndarray, sums: ndarray) -> None:
    """Add to sums[0] the count, and to sums[1] the d², of the rows inside each ball."""
    step = tile_rows(rows.shape[1])
    tile = np.empty((step, PANEL), np.float32)
    part = np.empty((2, PANEL), np.float32)
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        for p in range(len(panels)):
            fill_tile(block, panels[p], tile)
            for lane in range(0, PANEL, LANES):
                radius2 = load(radii2, p, lane)
                count = total = splat(0)
                for i in range(len(block)):
                    d2 = load(tile, i, lane)
                    count = where_less(d2, radius2, add(count, splat(1)), count)
                    total = where_less(d2, radius2, add(total, d2), total)
                store(part, 0, lane, count)
                store(part, 1, lane, total)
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
def ball_ladders(rows: ndarray, panels: ndarray, tops: ndarray, counts: ndarray) -> None:
    """Add to counts[p, lane, rung] the rows on each rung."""
    step = tile_rows(rows.shape[1])
    tile = np.empty((step, PANEL), np.float32)
    hits = np.empty(tile.size, np.uint32)
    tile_bits, top_bits = tile.reshape(-1).view(np.int32), tops.view(np.int32)
    for p in range(len(panels)):  # outermost, so that one panel's counts stay in cache
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            fill_tile(block, panels[p], tile)
            for hit in hits[: _find_hits(tile, len(block), tops, p, hits)]:
                lane = hit % np.uint32(PANEL)
                below = (top_bits[p, lane] - 1 - tile_bits[hit]) >> RUNG_BITS
                counts[p, lane, max(RUNGS - 1 - below, 0)] += 1


@kernel
def ball_pulls(
    rows: ndarray, centers: ndarray, panels: ndarray, radii2: ndarray, sums: ndarray
) -> None:
    """Add to each centre's sums the offsets of the rows inside its ball, and their count."""
    columns, step = rows.shape[1], tile_rows(rows.shape[1])
    tile = np.empty((step, PANEL), np.float32)
    hits = np.empty(tile.size, np.uint32)
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        for p in range(len(panels)):
            fill_tile(block, panels[p], tile)
            for hit in hits[: _find_hits(tile, len(block), radii2, p, hits)]:
                i, k = np.intp(hit) // PANEL, p * PANEL + np.intp(hit) % PANEL
                for column in range(columns):
                    sums[k, column] += block[i, column] - centers[k, column]
                sums[k, columns] += 1
