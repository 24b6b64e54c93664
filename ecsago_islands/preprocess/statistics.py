"""The columns' ranges, medians and spreads, over all shards. Every rank makes the same calls."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from ..parallel.rows import Partition
from ..readers.table.sparse import SparseRows, column_quantiles, peaks, row_values
from ..readers.table.stored import Values, beside, to_host
from .blocks import draw_indices, map_blocks, own_blocks, picked, shard_extent
from .rounding import residues, rounding_width

PROBE_ROWS = 1024
QUANTILE_VALUES = 1 << 22  # quantiles are exact up to this many values, and else from a sample
LEAST_SPREAD = 1e-140


@dataclass(frozen=True)
class ColumnStatistics:
    values: Values  # of this rank's shard
    skipped: ndarray  # those of its rows with a missing or infinite value, ascending
    usable: int  # the other rows, in all shards
    low: ndarray
    high: ndarray
    partition: Partition

    @cached_property
    def probe(self) -> ndarray:
        """Usable rows at even steps."""
        return self._rows(np.arange(0, self._mine, -(-self.usable // PROBE_ROWS)))

    @cached_property
    def ordered(self) -> ndarray:
        """The probe, with each column sorted."""
        return np.sort(self.probe, axis=0)

    @property
    def middle(self) -> ndarray:
        """The probe's medians. A sort is vectorised, and so quicker than `np.median`."""
        count = len(self.ordered)
        return self.ordered[(count - 1) // 2 : count // 2 + 1].mean(axis=0)

    def only_rounding(self, dtype: np.dtype) -> ndarray:
        """Which columns vary, but no more than rounding to `dtype` makes them."""
        bounds = self.probe, self.low, self.high
        narrow = self.high - self.low <= rounding_width(*bounds, dtype)
        return (narrow | residues(*bounds)) & (self.high > self.low)

    def count(self, columns: ndarray, values: ndarray) -> ndarray:
        """How often each of the `columns` holds its one of the `values`."""
        return self._total(
            lambda block: to_host((block[:, columns] == beside(values, block)).sum(axis=0))
        )

    def drawn(self, count: int) -> ndarray:
        """About `count` usable rows, or all. They are the same in every run."""
        share = -(-count * self._mine // self.usable)
        return self._rows(draw_indices(self._mine, share, np.random.default_rng(0)))

    def scaling(self, kind: str, dtype: np.dtype) -> tuple[ndarray, ndarray]:
        """Each column's origin and spread. `dtype` is the input's."""
        origin, spread = np.zeros(len(self.low)), np.ones(len(self.low))
        if kind == "minmax":
            origin, spread = self.low, self.high - self.low
        elif kind == "standard":
            origin, spread = self._moments(self.middle)
        elif kind == "robust":
            rows = self.drawn(_quantile_rows(self.values))
            lower, origin, upper = np.quantile(rows, [0.25, 0.5, 0.75], axis=0)
            quartiles = np.clip(rows[:PROBE_ROWS], lower, upper), lower, upper
            real = (upper - lower > rounding_width(*quartiles, dtype)) & ~residues(*quartiles)
            spread = np.where(real, upper - lower, self._deviations(rows, dtype))
        return origin, np.where(spread < LEAST_SPREAD, 1, spread)

    @property
    def _mine(self) -> int:
        return len(self.values) - len(self.skipped)

    def _rows(self, usable: ndarray) -> ndarray:
        before = np.searchsorted(self.skipped - np.arange(len(self.skipped)), usable, "right")
        return picked(self.values, usable + before, self.partition)

    def _deviations(self, rows: ndarray, dtype: np.dtype) -> ndarray:
        """Those of `rows`, or 0 where they miss all of a column's variation but its rounding."""
        low, high = rows.min(axis=0), rows.max(axis=0)
        return rows.std(axis=0) * (high - low > rounding_width(rows, low, high, dtype))

    def _moments(self, middle: ndarray) -> tuple[ndarray, ndarray]:
        def sums(block: ndarray) -> list[ndarray]:
            centred = block[np.isfinite(block).all(axis=1)] - beside(middle, block)
            total, squares = to_host(centred.sum(axis=0)), to_host((centred**2).sum(axis=0))
            return [np.full(len(middle), len(centred)), total, squares]

        rows, total, squares = self._total(sums)
        return middle + total / rows, np.sqrt(np.maximum(squares / rows - (total / rows) ** 2, 0))

    def _total(self, sums: Callable[[ndarray], Any]) -> ndarray:
        """Adds the `sums` of all blocks, in their order."""
        partition = self.partition
        with partition.collective_errors():
            blocks = own_blocks(self.values, partition)[1]
            mine = map_blocks(lambda _, block: sums(block), blocks, partition.device.threads)
        return partition.comm.concatenate(np.array(mine)).sum(axis=0)


def column_statistics(values: Values, partition: Partition) -> ColumnStatistics:
    """The range of sparse rows is that of their `peaks`, and only `drawn` may be asked of them."""
    extent = shard_extent(peaks(values), partition)
    usable = partition.total(len(values) - len(extent.skipped))
    return ColumnStatistics(values, extent.skipped, usable, extent.low, extent.high, partition)


def column_medians(values: Values, partition: Partition) -> ndarray:
    """Of each column's finite values, or NaN where none was seen."""
    share = -(-_quantile_rows(values) * len(values) // partition.total(len(values)))
    rows = picked(values, draw_indices(len(values), share, np.random.default_rng(0)), partition)
    if isinstance(values, SparseRows):
        return column_quantiles(rows, [0.5])[0]
    finite = (column[np.isfinite(column)] for column in rows.T)
    return np.array([np.median(column) if len(column) else np.nan for column in finite])


def _quantile_rows(values: Values) -> int:
    return max(PROBE_ROWS, QUANTILE_VALUES // row_values(values))
