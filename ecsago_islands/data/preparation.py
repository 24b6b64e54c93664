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
from ..islands.communicator import Communicator
from ..jit import kernel
from .blocks import as_floats, extent_of, map_blocks
from .stored import Values, pick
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
    """A rank's usable rows. They are prepared as a backend copies them, and never held here."""

    first: int  # the input's row with which `values` starts
    values: Values
    skipped: ndarray  # those of its rows with a missing or infinite value, ascending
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

    def gaps(self, start: int, stop: int) -> tuple[int, ndarray]:
        """Where usable rows start:stop begin in the input, and how many of them come before each
        skipped row there. Skipped rows go with the usable row before them, if there is one.
        """
        low, high = np.searchsorted(self._usable_before, [start or -1, stop], "right")
        return self.first + start + int(low), self._usable_before[low:high] - start

    @cached_property
    def _usable_before(self) -> ndarray:
        return self.skipped - np.arange(len(self.skipped))


def fit_preparation(
    table: Table, scaling: str, threads: int, comm: Communicator, sharded: bool
) -> tuple[Box, Prepared]:
    """Every rank calls this. If `sharded`, each reads only its share, and all treat them alike."""
    sharers = comm if sharded else Communicator()
    first, values = table.share(sharers.rank, sharers.size)
    with comm.together():
        extent = extent_of(values, threads)
    skipped, (low, high) = extent.skipped, extent.box(sharers)
    usable = sum(sharers.share(len(values) - len(skipped)))
    with comm.together():
        if not usable:
            raise InputError(f"every row of {table.source} has a missing or infinite value")
        if max(-low.min(), high.max()) > LARGEST_VALUE:
            raise InputError(f"{table.source} has values beyond {LARGEST_VALUE:g}; rescale it")
    _report_skipped(table.shape[0] - usable)

    probe = np.arange(0, len(values) - len(skipped), -(-usable // MEDIAN_ROWS))
    probe += np.searchsorted(skipped - np.arange(len(skipped)), probe, "right")
    shift = np.median(sharers.concatenate(pick(values, probe)), axis=0)
    scale = np.ones(len(shift))
    if scaling == "minmax":
        scale = high - low
    elif scaling == "standard":
        scale = _deviation(values, shift, threads, sharers)
    scale[scale < 1 / LARGEST_VALUE] = 1
    widest = max(((high - low) / scale).max(), 1 / LARGEST_VALUE) if (high > low).any() else 1.0
    unit = math.ldexp(1, math.frexp(widest)[1] - EXTENT_BITS)

    box = Box((low - shift) / (scale * unit), (high - shift) / (scale * unit))
    return box, Prepared(first, values, skipped, Preparation(shift, scale, unit))


def prepare(preparation: Preparation, table: Table, threads: int) -> Prepared:
    """Treat new rows as the training rows were treated."""
    skipped = extent_of(table.values, threads).skipped
    _report_skipped(len(skipped))
    return Prepared(0, table.values, skipped, preparation)


def _report_skipped(count: int) -> None:
    if count:
        log.warning(f"{count:,} rows have missing or infinite values, and are labelled {SKIPPED}")


def _deviation(values: Values, shift: ndarray, threads: int, sharers: Communicator) -> ndarray:
    def moments(_: int, block: ndarray) -> list[ndarray]:
        centred = block[np.isfinite(block).all(axis=1)] - shift
        return [np.full(len(shift), len(centred)), centred.sum(axis=0), (centred**2).sum(axis=0)]

    mine = np.sum(map_blocks(moments, values, threads), axis=0, keepdims=True)
    rows, total, squares = sharers.concatenate(mine).sum(axis=0)
    return np.sqrt(np.maximum(squares / rows - (total / rows) ** 2, 0))


@kernel
def _transform(block: ndarray, shift: ndarray, factor: ndarray, rows: ndarray) -> None:
    for i in range(len(block)):
        for column in range(block.shape[1]):
            value = (block[i, column] - shift[column]) * factor[column]
            value = value if value < FARTHEST else FARTHEST
            rows[i, column] = value if value > -FARTHEST else -FARTHEST
