"""Rows that stay where they are, in a file or on a GPU, until a stretch of them is asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray

BLOCK_VALUES = 1 << 20
FEW_PICKS = 16  # in a block; for more, reading the block is quicker than reading each
FINGERPRINT_ROWS = 256


@dataclass(frozen=True)
class StoredRows:
    """Sliced like an array. Any thread may read."""

    read: Callable[[int, int], ndarray]  # from a row of the file, up to another
    shape: tuple[int, ...]
    dtype: np.dtype
    first: int = 0

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> ndarray:
        start, stop, _ = rows.indices(len(self))
        if start >= stop:
            return np.empty((0, *self.shape[1:]), self.dtype)
        return self.read(self.first + start, self.first + stop).reshape(stop - start, -1)

    def pick(self, indices: ndarray) -> ndarray:
        parts = [np.empty((0, self.shape[1]))]
        for run in runs(indices, self.shape[1]):
            parts.append(to_host(self[int(run[0]) : int(run[-1]) + 1][run - run[0]]))
        return np.concatenate(parts, dtype=np.float64)


# An array may be CuPy's. NumPy's functions pass such an array on to CuPy, so it stays on its GPU.
Values = ndarray | StoredRows


def on_gpu(values: object) -> bool:
    return hasattr(values, "__cuda_array_interface__")


def to_host(array: Any) -> ndarray:
    return array.get() if on_gpu(array) else array


def beside(array: ndarray, other: ndarray) -> ndarray:
    """`array`, where `other` is."""
    return np.asarray(array, like=other) if on_gpu(other) else array


def float_type(dtype: np.dtype) -> np.dtype:
    """The native float32 or float64 in which values of that type are worked on."""
    return np.dtype(np.float32 if dtype.itemsize <= 4 and dtype.kind == "f" else np.float64)


def stretch(values: Values, start: int, stop: int) -> Values:
    """Those rows, with none of them read."""
    if not isinstance(values, StoredRows):
        return values[start:stop]
    return replace(values, shape=(stop - start, *values.shape[1:]), first=values.first + start)


def pick(values: Values, indices: ndarray) -> ndarray:
    """A few rows, in ascending order, as float64 on the host. Sparse ones come as CSR."""
    if isinstance(values, StoredRows):
        return values.pick(indices)
    return to_host(values[indices]).astype(np.float64)


def runs(indices: ndarray, row_values: int) -> Iterator[ndarray]:
    """The ascending row numbers, in groups that are best read together."""
    blocks = indices * row_values // BLOCK_VALUES
    for near in np.split(indices, np.flatnonzero(np.diff(blocks)) + 1):
        yield from [near] if len(near) > FEW_PICKS else near[:, None]


def as_matrix(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A vector is one column, and rows of shape (1, d) are rows of d."""
    if len(shape) == 3 and shape[1] == 1:
        return shape[0], shape[2]
    return (*shape, 1) if len(shape) == 1 else shape
