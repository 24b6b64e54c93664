"""The columns' ranges, medians and spreads, over all shards. Every rank makes the same calls."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..parallel.rows import Partition
from .blocks import map_blocks, own_blocks, picked, shard_extent
from .sampling import draw_indices
from .stored import Values, beside, to_host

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

    def probe(self) -> ndarray:
        """Usable rows at even steps."""
        return self._rows(np.arange(0, self._mine, -(-self.usable // PROBE_ROWS)))

    def drawn(self, count: int) -> ndarray:
        """About `count` usable rows, or all. They are the same in every run."""
        share = -(-count * self._mine // self.usable)
        return self._rows(draw_indices(self._mine, share, np.random.default_rng(0)))

    def scaling(self, kind: str, middle: ndarray) -> tuple[ndarray, ndarray]:
        """Each column's origin and spread. `middle` is any point among the rows."""
        origin, spread = np.zeros(len(middle)), np.ones(len(middle))
        if kind == "minmax":
            origin, spread = self.low, self.high - self.low
        elif kind == "standard":
            origin, spread = self._moments(middle)
        elif kind == "robust":
            rows = self.drawn(_quantile_rows(self.values))
            lower, origin, upper = np.quantile(rows, [0.25, 0.5, 0.75], axis=0)
            spread = np.where(upper > lower, upper - lower, rows.std(axis=0))
        return origin, np.where(spread < LEAST_SPREAD, 1, spread)

    @property
    def _mine(self) -> int:
        return len(self.values) - len(self.skipped)

    def _rows(self, usable: ndarray) -> ndarray:
        before = np.searchsorted(self.skipped - np.arange(len(self.skipped)), usable, "right")
        return picked(self.values, usable + before, self.partition)

    def _moments(self, middle: ndarray) -> tuple[ndarray, ndarray]:
        def sums(_: int, block: ndarray) -> list[ndarray]:
            centred = block[np.isfinite(block).all(axis=1)] - beside(middle, block)
            total, squares = to_host(centred.sum(axis=0)), to_host((centred**2).sum(axis=0))
            return [np.full(len(middle), len(centred)), total, squares]

        partition = self.partition
        with partition.collective_errors():
            mine = map_blocks(sums, own_blocks(self.values, partition)[1], partition.device.threads)
        rows, total, squares = partition.comm.concatenate(np.array(mine)).sum(axis=0)
        return middle + total / rows, np.sqrt(np.maximum(squares / rows - (total / rows) ** 2, 0))


def column_statistics(values: Values, partition: Partition) -> ColumnStatistics:
    extent = shard_extent(values, partition)
    usable = partition.total(len(values) - len(extent.skipped))
    return ColumnStatistics(values, extent.skipped, usable, extent.low, extent.high, partition)


def column_medians(values: Values, partition: Partition) -> ndarray:
    """Of each column's finite values, or NaN where none was seen."""
    share = -(-_quantile_rows(values) * len(values) // partition.total(len(values)))
    rows = picked(values, draw_indices(len(values), share, np.random.default_rng(0)), partition)
    finite = (column[np.isfinite(column)] for column in rows.T)
    return np.array([np.median(column) if len(column) else np.nan for column in finite])


def _quantile_rows(values: Values) -> int:
    return max(PROBE_ROWS, QUANTILE_VALUES // values.shape[1])
