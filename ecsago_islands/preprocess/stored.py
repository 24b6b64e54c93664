"""Rows that stay where they are, in a file or on a GPU, until a stretch of them is asked for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray

BLOCK_VALUES = 1 << 20
FEW_PICKS = 16  # in a block; for more, reading the block is quicker than reading each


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
    """A few rows, in ascending order, as float64 on the host."""
    if not isinstance(values, StoredRows):
        return to_host(values[indices]).astype(np.float64)
    parts = [np.empty((0, values.shape[1]))]
    blocks = indices * values.shape[1] // BLOCK_VALUES
    for near in np.split(indices, np.flatnonzero(np.diff(blocks)) + 1):
        if len(near) > FEW_PICKS:
            parts.append(to_host(values[int(near[0]) : int(near[-1]) + 1][near - near[0]]))
        else:
            parts += [to_host(values[index : index + 1]).copy() for index in near.tolist()]
    return np.concatenate(parts, dtype=np.float64)


def as_matrix(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape, 1) if len(shape) == 1 else shape
