"""Turns input values into the float32 rows that backends hold.

Rows are centred in float64 first, so that a large offset costs no precision, and scaled by a
power of two, so that squared distances stay well inside float32 whatever the units.
"""

import logging
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy import ndarray

from ..errors import InputError
from ..jit import kernel
from .table import Table

log = logging.getLogger(__name__)
T = TypeVar("T")

SKIPPED = -2
BLOCK_VALUES = 1 << 20
MEDIAN_ROWS = 1024
EXTENT_BITS = 30  # the widest prepared column spans about 2^30
FARTHEST = 2.0**50  # new rows beyond this are clipped, to keep their distances finite
LARGEST_VALUE = 1e140


@dataclass(frozen=True)
class Preparation:
    """prepared = (value - shift) / (scale * unit)"""

    shift: ndarray  # (columns,) float64
    scale: ndarray  # (columns,) float64; all ones unless the user asked for scaling
    unit: float

    def restore(self, points: ndarray) -> ndarray:
        """Prepared points in the input's units."""
        return points * (self.scale * self.unit) + self.shift


@dataclass(frozen=True)
class Box:
    """The bounding box of the prepared rows."""

    low: ndarray
    high: ndarray

    @property
    def diagonal2(self) -> float:
        return float(np.square(self.high - self.low).sum())


@dataclass(frozen=True)
class Prepared:
    rows: ndarray  # (usable rows, columns) float32
    usable: ndarray  # (input rows,) bool: false where a value is missing or infinite

    def align(self, per_row: ndarray, filler: float) -> ndarray:
        """Spread values for the usable rows over all input rows."""
        if len(per_row) == len(self.usable):
            return per_row
        aligned = np.full(len(self.usable), filler, per_row.dtype)
        aligned[self.usable] = per_row
        return aligned


def fit_preparation(table: Table, scaling: str, threads: int) -> tuple[Preparation, Box, Prepared]:
    values = table.values
    usable, low, high = _survey(values, threads)
    if not usable.any():
        raise InputError(f"every row of {table.source} has a missing or infinite value")
    if max(-low.min(), high.max()) > LARGEST_VALUE:
        raise InputError(f"{table.source} has values beyond {LARGEST_VALUE:g}; rescale it")

    candidates = np.arange(0, len(values), -(-len(values) // MEDIAN_ROWS))
    probe = np.union1d(candidates[usable[candidates]], [usable.argmax()])
    shift = np.median(values[probe].astype(np.float64), axis=0)
    scale = np.ones(len(shift))
    if scaling == "minmax":
        scale = high - low
    elif scaling == "standard":
        scale = _deviation(values, usable, shift, threads)
    scale[scale < 1 / LARGEST_VALUE] = 1
    extent = max(((high - low) / scale).max(), 1 / LARGEST_VALUE) if (high > low).any() else 1.0
    unit = math.ldexp(1, math.frexp(extent)[1] - EXTENT_BITS)

    preparation = Preparation(shift, scale, unit)
    box = Box((low - shift) / (scale * unit), (high - shift) / (scale * unit))
    return preparation, box, _apply(preparation, values, usable, threads)


def prepare(preparation: Preparation, table: Table, threads: int) -> Prepared:
    """Treat new rows as the training rows were treated."""
    return _apply(preparation, table.values, _survey(table.values, threads)[0], threads)


def _map_blocks(work: Callable[[slice, ndarray], T], values: ndarray, threads: int) -> list[T]:
    """Call `work` with each block's place, and its rows as read-only native floats."""
    step = max(1, BLOCK_VALUES // values.shape[1])
    dtype = np.float32 if values.dtype.itemsize <= 4 and values.dtype.kind == "f" else np.float64

    def one(start: int) -> T:
        place = slice(start, start + step)
        block = np.require(values[place], dtype, ["C", "A", "E"]).view()
        block.flags.writeable = False
        return work(place, block)

    starts = range(0, len(values), step)
    if min(threads, len(starts)) == 1:
        return list(map(one, starts))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(one, starts))


def _survey(values: ndarray, threads: int) -> tuple[ndarray, ndarray, ndarray]:
    """Which rows are usable, and their least and greatest value in each column."""
    usable = np.empty(len(values), bool)
    bounds = np.array(_map_blocks(lambda at, block: _bounds(block, usable[at]), values, threads))
    return usable, bounds[:, 0].min(axis=0).astype(float), bounds[:, 1].max(axis=0).astype(float)


def _deviation(values: ndarray, usable: ndarray, shift: ndarray, threads: int) -> ndarray:
    def moments(place: slice, block: ndarray) -> list[ndarray]:
        centred = block[usable[place]] - shift
        return [centred.sum(axis=0), np.square(centred).sum(axis=0)]

    mean, square = np.sum(_map_blocks(moments, values, threads), axis=0) / usable.sum()
    return np.sqrt(np.maximum(square - mean**2, 0))


def _apply(preparation: Preparation, values: ndarray, usable: ndarray, threads: int) -> Prepared:
    factor = 1 / (preparation.scale * preparation.unit)
    rows = np.empty(values.shape, np.float32)
    _map_blocks(
        lambda at, block: _transform(block, preparation.shift, factor, rows[at]), values, threads
    )
    if skipped := len(usable) - np.count_nonzero(usable):
        log.warning(f"{skipped:,} rows have missing or infinite values, and are labelled {SKIPPED}")
        rows = rows[usable]
    return Prepared(rows, usable)


@kernel
def _bounds(block: ndarray, usable: ndarray) -> ndarray:
    bounds = np.empty((2, block.shape[1]), block.dtype)
    low, high = bounds[0], bounds[1]
    low[:], high[:] = np.inf, -np.inf
    for i in range(len(block)):
        broken = 0
        for column in range(block.shape[1]):
            broken += not abs(block[i, column]) < np.inf
        usable[i] = not broken
        if not broken:
            for column in range(block.shape[1]):
                value = block[i, column]
                low[column] = value if value < low[column] else low[column]
                high[column] = value if value > high[column] else high[column]
    return bounds


@kernel
def _transform(block: ndarray, shift: ndarray, factor: ndarray, rows: ndarray) -> None:
    for i in range(len(block)):
        for column in range(block.shape[1]):
            value = (block[i, column] - shift[column]) * factor[column]
            value = value if value < FARTHEST else FARTHEST
            rows[i, column] = value if value > -FARTHEST else -FARTHEST
