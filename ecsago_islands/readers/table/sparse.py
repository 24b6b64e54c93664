"""Sparse rows. They stay sparse until their principal components are taken."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from .stored import BLOCK_VALUES, StoredRows, Values, float_type, runs

Csr = Any  # SciPy's csr_array. SciPy's sparse module is loaded only for sparse input


@dataclass(frozen=True)
class SparseRows(StoredRows):
    """A slice is a new CSR array of floats, with each row's entries in order and none twice."""

    row_values: int = 1  # that a row stores, on average

    def __getitem__(self, rows: slice) -> Csr:
        from scipy.sparse import csr_array

        start, stop, _ = rows.indices(len(self))
        if start >= stop:
            return csr_array((0, self.shape[1]), dtype=float_type(self.dtype))
        block = csr_array(self.read(self.first + start, self.first + stop))
        block = block.astype(float_type(self.dtype), copy=False)
        block.sum_duplicates()
        return block

    def pick(self, indices: ndarray) -> Csr:
        return pick_sparse(self, indices).astype(float, copy=False)


def is_sparse(values: object) -> bool:
    """Whether it is one of SciPy's matrices or arrays."""
    return hasattr(values, "tocsr")


def sparse_rows(matrix: Any) -> SparseRows:
    """Of a matrix in memory, which is never changed."""
    rows = matrix.tocsr()
    filled = mean_entries(rows.nnz, rows.shape[0])
    return SparseRows(lambda start, stop: rows[start:stop], rows.shape, rows.dtype, 0, filled)


def mean_entries(entries: int, rows: int) -> int:
    return 1 + entries // max(rows, 1)


def row_values(values: Values) -> int:
    """How many values a row takes in memory."""
    return values.row_values if isinstance(values, SparseRows) else values.shape[1]


def pick_sparse(values: Values, indices: ndarray) -> Csr:
    """Rows in ascending order, whether `values` are sparse or not."""
    from scipy.sparse import csr_array, vstack

    parts = [csr_array((0, values.shape[1]), dtype=float_type(values.dtype))]
    for run in runs(indices, row_values(values)):
        block = values[int(run[0]) : int(run[-1]) + 1][run - run[0]]
        parts.append(csr_array(block.astype(parts[0].dtype, copy=False)))
    return vstack(parts, format="csr")


def subset(values: Values, indices: ndarray) -> Values:
    """Rows in ascending order, in memory. Sparse ones stay sparse, and a GPU's stay there."""
    if isinstance(values, SparseRows):
        return sparse_rows(values.pick(indices))
    return values.pick(indices) if isinstance(values, StoredRows) else values[indices]


def densified(values: SparseRows) -> StoredRows:
    """A view, for clusters that were found in the columns themselves."""

    def read(start: int, stop: int) -> ndarray:
        block: Csr = values[start:stop]
        return block.toarray()

    return StoredRows(read, values.shape, float_type(values.dtype))


def peaks(values: Values) -> Values:
    """Dense `values` as they are. Of sparse ones, one column with each row's largest magnitude,
    which shows whether the row has a missing, infinite or huge value.
    """

    def largest(block: Csr) -> ndarray:
        found, filled = np.zeros(block.shape[0]), np.diff(block.indptr) > 0
        found[filled] = np.maximum.reduceat(np.abs(block.data), block.indptr[:-1][filled])
        return found

    return _by_row(values, largest) if isinstance(values, SparseRows) else values


def sketched(values: Values) -> Values:
    """Dense `values` as they are. Of sparse ones, one column that changes with any entry."""
    if not isinstance(values, SparseRows):
        return values
    weights = 1 + np.random.default_rng(0).random(values.shape[1])
    return _by_row(values, lambda block: block @ weights)


def column_quantiles(rows: Csr, levels: list[float]) -> ndarray:
    """Of each column's finite values, for levels from 0.25 to 0.75. Most are too sparse for any
    but zero.
    """
    columns, found = rows.tocsc(), np.zeros((len(levels), rows.shape[1]))
    for column in np.flatnonzero(4 * np.diff(columns.indptr) + 4 > rows.shape[0]).tolist():
        stored = columns.data[slice(*columns.indptr[column : column + 2])]
        values = np.append(stored[np.isfinite(stored)], np.zeros(rows.shape[0] - len(stored)))
        found[:, column] = np.quantile(values, levels) if len(values) else np.nan
    return found


def sample_scaling(rows: Csr, kind: str) -> tuple[ndarray, ndarray]:
    """Each column's origin and spread, as `ColumnStatistics.scaling` gives them for dense rows."""
    n_rows, columns = rows.shape
    if kind == "none":
        return np.zeros(columns), np.ones(columns)
    low, high = (end(axis=0).toarray().ravel() for end in (rows.min, rows.max))
    mean, absent = rows.mean(axis=0), n_rows - np.bincount(rows.indices, minlength=columns)
    squares = np.bincount(rows.indices, np.square(rows.data - mean[rows.indices]), columns)
    origin, spread = mean, np.sqrt((squares + absent * mean**2) / n_rows)
    if kind == "minmax":
        origin, spread = low, high - low
    elif kind == "robust":
        lower, origin, upper = column_quantiles(rows, [0.25, 0.5, 0.75])
        spread = np.where(upper > lower, upper - lower, spread)
    return origin, np.where((high > low) & (spread > 0), spread, 1)


def _by_row(values: SparseRows, summary: Callable[[Csr], ndarray]) -> StoredRows:
    step = max(1, BLOCK_VALUES // values.row_values)

    def read(start: int, stop: int) -> ndarray:
        blocks = (values[at : min(at + step, stop)] for at in range(start, stop, step))
        return np.concatenate(list(map(summary, blocks)))

    return StoredRows(read, (len(values), 1), np.dtype(float))
