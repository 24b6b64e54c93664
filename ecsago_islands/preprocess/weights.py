"""Sample weights. A row of weight k is fitted as k copies, so the passes know nothing of them."""

from typing import Any

import numpy as np
from numpy import ndarray

from ..readers.table.record import Table
from ..readers.table.stored import beside, to_host
from ..utils.errors import InputError
from .blocks import map_blocks
from .preparation import Preparation

HEAVY_ROWS = 0.01  # the share that may stand for many duplicates
MOST_VALUES = 1 << 24  # in the copies, unless the rows themselves hold more


def checked_weights(given: Any, rows: int) -> ndarray:
    try:
        weights = np.asarray(to_host(given), float)
    except (TypeError, ValueError):
        raise InputError("sample_weight must hold numbers") from None
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {rows} rows")
    if not (np.isfinite(weights.sum()) and np.all(weights >= 0)):
        raise InputError("sample_weight must be finite and not negative")
    if not weights.any():
        raise InputError("sample_weight is zero for every row; at least one must be non-zero")
    return np.broadcast_to(weights, rows)


def copies(weights: ndarray, columns: int) -> ndarray:
    """Row numbers, each as often as its weight says, to within one."""
    shares = weights / weights.max()
    # Kish's effective sample size, but a few heavy rows must not take the others' copies.
    heavy = np.quantile(shares[shares > 0], 1 - HEAVY_ROWS, method="lower")
    usual = np.minimum(shares, heavy) / heavy
    effective = usual.sum() / np.square(usual).sum() * float(shares.sum()) / float(heavy)
    total = min(max(weights.sum(), effective), max(len(weights), MOST_VALUES // columns))
    ends = np.rint(np.cumsum(shares) * (total / shares.sum())).astype(np.int64)
    return np.repeat(np.arange(len(weights)), np.diff(ends, prepend=0))


def weighted_centers(
    table: Table, preparation: Preparation, labels: ndarray, weights: ndarray, clusters: int
) -> ndarray:
    """Each cluster's weighted mean, in the input's units."""
    columns, members = len(preparation.shift), labels >= 0

    def sums(start: int, block: ndarray) -> ndarray:
        mine = np.flatnonzero(members[start : start + len(block)])
        rows = preparation.apply(block[mine]) * beside(weights[start + mine, None], block)
        cells = beside(columns * labels[start + mine, None].astype(np.int64), block)
        cells = cells + beside(np.arange(columns), block)
        if not len(mine):
            return np.zeros(clusters * columns)
        return to_host(np.bincount(cells.ravel(), rows.ravel(), clusters * columns))

    totals = np.sum(map_blocks(sums, preparation.features(table.values), 1), axis=0)
    total_weight = np.bincount(labels[members], weights[members], clusters)
    return preparation.restore(totals.reshape(clusters, columns) / total_weight[:, None])
