"""Passes in which each vector lane owns a centre and the rows stream past."""

import numpy as np
from numpy import ndarray

from ...jit import kernel
from .distances import PANEL, fill_tile, tile_rows
from .simd import LANES, add_where_less, load, splat, store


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
                    count = add_where_less(count, splat(1), d2, radius2)
                    total = add_where_less(total, d2, d2, radius2)
                store(part, 0, lane, count)
                store(part, 1, lane, total)
            for kind in range(2):
                for lane in range(PANEL):
                    sums[kind, p, lane] += part[kind, lane]
