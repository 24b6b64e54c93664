"""Rows that stay in their file until a stretch of them is asked for."""

import mmap
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from ..errors import InputError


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


Values = ndarray | StoredRows


def stretch(values: Values, start: int, stop: int) -> Values:
    """Those rows, with none of them read."""
    if isinstance(values, ndarray):
        return values[start:stop]
    return replace(values, shape=(stop - start, *values.shape[1:]), first=values.first + start)


def pick(values: Values, indices: ndarray) -> ndarray:
    """A few rows, as float64."""
    if isinstance(values, ndarray):
        return values[indices].astype(np.float64)
    rows = (values[index : index + 1].astype(np.float64) for index in indices.tolist())
    return np.concatenate([np.empty((0, values.shape[1])), *rows])


def npy_rows(path: Path) -> Values:
    """Each stretch gets a mapping of its own, so its pages leave this process when it is done."""
    whole = np.load(path, mmap_mode="r", allow_pickle=False)
    if not whole.size or not whole.ndim:
        return whole
    shape, dtype, strides, offset = whole.shape, whole.dtype, whole.strides, whole.offset
    descriptor = os.open(path, os.O_RDONLY)  # held, in case the name is given to another file
    columns_span = dtype.itemsize + int(np.dot(np.subtract(shape[1:], 1), strides[1:]))

    def read(start: int, stop: int) -> ndarray:
        first = offset + start * strides[0]
        lead = first % mmap.ALLOCATIONGRANULARITY
        length = lead + (stop - start - 1) * strides[0] + columns_span
        try:
            pages = mmap.mmap(descriptor, length, access=mmap.ACCESS_READ, offset=first - lead)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {path} any longer: {error}") from None
        return np.ndarray((stop - start, *shape[1:]), dtype, pages, lead, strides)

    weakref.finalize(read, os.close, descriptor)
    return StoredRows(read, _as_matrix(shape), dtype)


def hdf5_rows(dataset: Any, path: Path) -> StoredRows:
    """The dataset's file stays open for as long as the rows are referred to."""

    def read(start: int, stop: int) -> ndarray:
        try:
            return dataset[start:stop]
        except OSError as error:
            raise InputError(f"cannot read {path}: {' '.join(str(error).split())}") from None

    return StoredRows(read, _as_matrix(dataset.shape), dataset.dtype)


def _as_matrix(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape, 1) if len(shape) == 1 else shape
