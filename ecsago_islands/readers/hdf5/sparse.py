"""Compressed sparse matrices in files. SciPy trusts their indices, so these are checked first."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy import ndarray

from ...utils.errors import InputError
from ...utils.limits import check_room
from ..table.sparse import Csr, SparseRows, mean_entries
from ..table.stored import BLOCK_VALUES, StoredRows, float_type

ENTRY_BYTES = 32  # while an entry is read and converted


@dataclass(frozen=True)
class Compressed:
    """CSR or CSC. A line is a row of the first, or a column of the second."""

    data: StoredRows
    indices: StoredRows
    indptr: StoredRows
    shape: tuple[int, int]
    by_rows: bool
    name: str
    path: Path

    def __post_init__(self) -> None:
        lines = self.shape[not self.by_rows]
        fitting = (
            min(self.shape) >= 0
            and self.indptr.shape == (lines + 1, 1)
            and self.data.shape == self.indices.shape == (len(self.data), 1)
        )
        self._require(fitting, f"its arrays do not fit its shape, {self.shape}")
        whole = {self.indices.dtype.kind, self.indptr.dtype.kind} <= set("iu")
        self._require(whole, "its indices are not whole numbers")
        self._require(self.data.dtype.kind in "biuf", f"it holds values of type {self.data.dtype}")
        ends = self.indptr[:1].item(), self.indptr[-1:].item()
        self._require(ends == (0, len(self.data)), "its indptr does not span its values")

    def rows(self) -> SparseRows:
        """CSC has no range of rows to read, so it is converted in memory, at the first read."""
        lock, entries = Lock(), len(self.data)

        @cache
        def converted() -> Csr:
            check_room(ENTRY_BYTES * entries + 8 * self.shape[0], self.path)
            return self._lines(0, self.shape[1]).T.tocsr()

        def from_columns(start: int, stop: int) -> Csr:
            with lock:
                return converted()[start:stop]

        read: Callable[[int, int], Any] = self._lines if self.by_rows else from_columns
        filled = mean_entries(entries, self.shape[0])
        return SparseRows(read, self.shape, self.data.dtype, row_values=filled)

    def pick_from_columns(self, rows: ndarray) -> Csr:
        """A few rows of CSC, in one pass that holds no others."""
        from scipy.sparse import vstack

        columns = self.shape[1]
        step = max(1, BLOCK_VALUES // mean_entries(len(self.data), columns))
        blocks = (self._lines(at, min(at + step, columns)) for at in range(0, columns, step))
        return vstack([block[:, rows] for block in blocks]).T.tocsr()

    def _lines(self, start: int, stop: int) -> Csr:
        from scipy.sparse import csr_array

        ends, length = (
            self.indptr[start : stop + 1].ravel().astype(np.int64),
            self.shape[self.by_rows],
        )
        first, last = int(ends[0]), int(ends[-1])
        rising = 0 <= first <= last <= len(self.data) and (ends[1:] >= ends[:-1]).all()
        self._require(rising, "its indptr does not rise")
        check_room(ENTRY_BYTES * (last - first), self.path)
        indices = self.indices[first:last].ravel()
        inside = not len(indices) or 0 <= indices.min() <= indices.max() < length
        self._require(inside, f"an index lies outside its shape, {self.shape}")
        data = self.data[first:last].ravel().astype(float_type(self.data.dtype), copy=False)
        index = np.int32 if max(length, last - first) < 2**31 else np.int64
        arrays = data, indices.astype(index, copy=False), (ends - first).astype(index)
        return csr_array(arrays, (stop - start, length))

    def _require(self, holds: Any, problem: str) -> None:
        if not holds:
            raise InputError(f"the sparse matrix {self.name} in {self.path} is damaged: {problem}")
