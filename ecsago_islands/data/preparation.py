"""Turns input values into the float32 rows that backends hold.

Rows are centred in float64 first, so that a large offset costs no precision, and scaled by a
power of two, so that squared distances stay well inside float32 whatever the units.
"""

import logging
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray

from ..errors import InputError
from ..jit import kernel
from .blocks import as_floats, extent_of, map_blocks
from .table import Table

log = logging.getLogger(__name__)

SKIPPED = -2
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
    """The usable rows. They are prepared as a backend copies them, and never held here."""

    values: ndarray
    skipped: ndarray  # the rows with a missing or infinite value, ascending
    preparation: Preparation

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values) - len(self.skipped), self.values.shape[1]

    def fill(self, start: int, out: ndarray) -> None:
        ends = np.array([start, start + len(out) - 1])
        before = np.searchsorted(self._usable_before, ends, "right")
        first, last = ends + before
        block = self.values[first : last + 1]
        if before[0] < before[1]:
            block = np.delete(block, self.skipped[slice(*before)] - first, axis=0)
        factor = 1 / (self.preparation.scale * self.preparation.unit)
        _transform(as_floats(block), self.preparation.shift, factor, out)

    def align(self, per_row: ndarray, filler: int) -> ndarray:
        """Spread values for the usable rows over all input rows."""
        return np.insert(per_row, self._usable_before, filler) if len(self.skipped) else per_row

    @cached_property
    def _usable_before(self) -> ndarray:
        return self.skipped - np.arange(len(self.skipped))


def fit_preparation(table: Table, scaling: str, threads: int) -> tuple[Box, Prepared]:
    values, extent = table.values, extent_of(table.values, threads)
    skipped, low, high = extent.skipped, extent.low, extent.high
    if len(skipped) == len(values):
        raise InputError(f"every row of {table.source} has a missing or infinite value")
    if max(-low.min(), high.max()) > LARGEST_VALUE:
        raise InputError(f"{table.source} has values beyond {LARGEST_VALUE:g}; rescale it")

    probe = np.arange(0, len(values) - len(skipped), -(-len(values) // MEDIAN_ROWS))
    probe += np.searchsorted(skipped - np.arange(len(skipped)), probe, "right")
    shift = np.median(values[probe].astype(np.float64), axis=0)
    scale = np.ones(len(shift))
    if scaling == "minmax":
        scale = high - low
    elif scaling == "standard":
        scale = _deviation(values, shift, threads)
    scale[scale < 1 / LARGEST_VALUE] = 1
    widest = max(((high - low) / scale).max(), 1 / LARGEST_VALUE) if (high > low).any() else 1.0
    unit = math.ldexp(1, math.frexp(widest)[1] - EXTENT_BITS)

    box = Box((low - shift) / (scale * unit), (high - shift) / (scale * unit))
    return box, _prepared(values, skipped, Preparation(shift, scale, unit))


def prepare(preparation: Preparation, table: Table, threads: int) -> Prepared:
    """Treat new rows as the training rows were treated."""
    return _prepared(table.values, extent_of(table.values, threads).skipped, preparation)


def _prepared(values: ndarray, skipped: ndarray, preparation: Preparation) -> Prepared:
    if count := len(skipped):
        log.warning(f"{count:,} rows have missing or infinite values, and are labelled {SKIPPED}")
    return Prepared(values, skipped, preparation)


def _deviation(values: ndarray, shift: ndarray, threads: int) -> ndarray:
    def moments(_: int, block: ndarray) -> list[ndarray]:
        centred = block[np.isfinite(block).all(axis=1)] - shift
        return [np.full(len(shift), len(centred)), centred.sum(axis=0), (centred**2).sum(axis=0)]

    rows, total, squares = np.sum(map_blocks(moments, values, threads), axis=0)
    return np.sqrt(np.maximum(squares / rows - (total / rows) ** 2, 0))


@kernel
def _transform(block: ndarray, shift: ndarray, factor: ndarray, rows: ndarray) -> None:
    for i in range(len(block)):
        for column in range(block.shape[1]):
            value = (block[i, column] - shift[column]) * factor[column]
            value = value if value < FARTHEST else FARTHEST
            rows[i, column] = value if value > -FARTHEST else -FARTHEST
