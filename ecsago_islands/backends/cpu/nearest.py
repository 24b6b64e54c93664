"""Passes in which each vector lane owns a row and the prototypes stream past."""

import numpy as np
from numpy import ndarray

from ...jit import kernel
from .distances import PANEL, fill_panel, fill_tile, tile_rows


@kernel
def nearest(rows: ndarray, centers: ndarray, owner: ndarray, d2: ndarray) -> None:
    """Write each row's nearest centre and its squared distance."""
    step = tile_rows(rows.shape[1])
    tile = np.empty((step, PANEL), np.float32)
    panel = np.empty((rows.shape[1], PANEL), np.float32)
    least = np.empty(PANEL, np.float32)
    best = np.empty(PANEL, np.int32)
    for start in range(0, len(rows), PANEL):
        block = rows[start : start + PANEL]
        fill_panel(block, panel)
        least[:] = np.inf
        best[:] = 0
        for first in range(0, len(centers), step):
            group = centers[first : first + step]
            fill_tile(group, panel, tile)
            for k in range(len(group)):
                for lane in range(PANEL):
                    closer = tile[k, lane] < least[lane]
                    best[lane] = first + k if closer else best[lane]
                    least[lane] = tile[k, lane] if closer else least[lane]
        for lane in range(len(block)):
            owner[start + lane] = best[lane]
            d2[start + lane] = least[lane]


@kernel
def add_moments(rows: ndarray, owner: ndarray, weight: ndarray, d2: ndarray, sums: ndarray) -> None:
    """Add each row to its owner's weighted sums, laid out as in `Moments`."""
    columns = rows.shape[1]
    for i in range(len(rows)):
        k, w = owner[i], np.float64(weight[i])
        for column in range(columns):
            sums[k, column] += w * rows[i, column]
        sums[k, columns] += w
        sums[k, columns + 1] += w * d2[i]
