"""What may be done to a row before distances are taken. Each is a view, worked out when read."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..readers.table.sparse import Csr, SparseRows
from ..readers.table.stored import StoredRows, Values, beside, float_type
from .cofactors import arcsinh

Columns = slice | ndarray  # those of a block's values


def masked(values: Values, codes: ndarray, limits: ndarray) -> Values:
    """With NaN for each of the `codes`, and for a magnitude from its column's limit on."""
    if not len(codes) + len(limits):
        return values
    dtype = float_type(values.dtype)
    with np.errstate(over="ignore"):
        # A fraction matches as the input's type rounds it, or as float32 did on the way there.
        fractions = codes[codes != np.floor(codes)].astype(np.float32)
        stored = codes.astype(values.dtype if values.dtype.kind == "f" else dtype)
        codes = np.unique(np.append(stored, fractions).astype(dtype))

    def change(block: ndarray, columns: Columns) -> ndarray:
        block = block.astype(dtype)
        for code in codes:
            np.copyto(block, np.nan, where=block == code)
        if len(limits):
            np.copyto(block, np.nan, where=np.abs(block) >= beside(limits[columns], block))
        return block

    return _changed(values, change, dtype)


def filled(values: Values, medians: ndarray) -> Values:
    def change(block: ndarray, columns: Columns) -> ndarray:
        return np.where(np.isfinite(block), block, beside(medians[columns], block))

    return _changed(values, change, np.dtype(float))


def compressed(values: Values, cofactor: float | ndarray) -> Values:
    def change(block: ndarray, columns: Columns) -> ndarray:
        return arcsinh(block, cofactor[columns] if isinstance(cofactor, ndarray) else cofactor)

    return _changed(values, change, np.dtype(float))


def shortened(values: Values, axes: ndarray, scale: ndarray) -> Values:
    """With the scaled rows shrunk along each of the orthogonal `axes`, by its squared length."""

    def read(start: int, stop: int) -> ndarray:
        block = values[start:stop].astype(float, order="C")
        with np.errstate(all="ignore"):
            for axis in axes:  # a matrix product would round a row by its place in the block
                along = (block * beside(axis / scale, block)).sum(axis=1, keepdims=True)
                block -= along * beside(axis * scale, block)
        return block

    return StoredRows(read, values.shape, np.dtype(float))


def lengthened(points: ndarray, axes: ndarray, scale: ndarray) -> ndarray:
    """Undoes `shortened`."""
    left = 1 - np.square(axes).sum(axis=1)
    return points + (points @ (axes / scale).T / left) @ (axes * scale)


def directions(values: Values, origin: ndarray, spread: ndarray) -> Values:
    """Each row of (value - origin) / spread at unit length. A zero row has none, and is NaN."""

    def read(start: int, stop: int) -> ndarray:
        block = values[start:stop]
        with np.errstate(all="ignore"):
            block = (block - beside(origin, block)) / beside(spread, block)
            block /= np.abs(block).max(axis=1, keepdims=True)  # or the squares could overflow
            block /= np.sqrt((block * block).sum(axis=1, keepdims=True))
        return block

    return StoredRows(read, values.shape, np.dtype(float))


def _changed(
    values: Values, change: Callable[[ndarray, Columns], ndarray], dtype: np.dtype
) -> Values:
    """Value by value. Of sparse rows, only the values that are stored."""
    if not isinstance(values, SparseRows):
        return StoredRows(lambda a, b: change(values[a:b], slice(None)), values.shape, dtype)

    def read(start: int, stop: int) -> Csr:
        block: Csr = values[start:stop]
        block.data = change(block.data, block.indices)
        return block

    return replace(values, read=read, dtype=dtype, first=0)
