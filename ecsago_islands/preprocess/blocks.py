"""Passes over the input's values, a block at a time, whatever their type and order."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy import ndarray

from ..parallel.rows import Partition
from ..utils.jit import kernel
from .stored import BLOCK_VALUES, StoredRows, Values, on_gpu, pick, to_host

T = TypeVar("T")

GPU_BLOCK_VALUES = 1 << 23
FINGERPRINT_ROWS = 256


@dataclass(frozen=True)
class Extent:
    """Which rows have a missing or infinite value, and the bounding box of the others."""

    skipped: ndarray  # ascending
    low: ndarray
    high: ndarray

    def box(self, partition: Partition) -> tuple[ndarray, ndarray]:
        """The least and greatest values in the rows of all shards."""
        lows, highs = (partition.concatenate(bounds[None]) for bounds in (self.low, self.high))
        return lows.min(axis=0), highs.max(axis=0)


def as_floats(block: ndarray) -> ndarray:
    """Read-only native floats in C order, so that a kernel is compiled for two types at most."""
    dtype = np.float32 if block.dtype.itemsize <= 4 and block.dtype.kind == "f" else np.float64
    if on_gpu(block):
        return block.astype(dtype, copy=False)
    block = np.require(block, dtype, ["C", "A", "E"]).view()
    block.flags.writeable = False
    return block


def map_blocks(work: Callable[[int, ndarray], T], values: Values, threads: int) -> list[T]:
    """Call `work` with each block's first row number, and its rows as floats."""
    size, threads = (GPU_BLOCK_VALUES, 1) if on_gpu(values[:1]) else (BLOCK_VALUES, threads)
    step = max(1, size // values.shape[1])

    def one(start: int) -> T:
        return work(start, as_floats(values[start : start + step]))

    starts = range(0, len(values) or 1, step)
    if min(threads, len(starts)) == 1:
        return list(map(one, starts))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(one, starts))


def extent_of(values: Values, threads: int = 1) -> Extent:
    def one(start: int, block: ndarray) -> tuple[ndarray, ndarray, ndarray]:
        if on_gpu(block):
            return _bounds_on_gpu(start, block)
        low, high = np.full((2, block.shape[1]), [[np.inf], [-np.inf]], block.dtype)
        broken = np.empty(len(block), bool)
        _bounds(block, low, high, broken)
        return start + np.flatnonzero(broken), low, high

    skipped, lows, highs = zip(*map_blocks(one, values, threads), strict=True)
    low, high = np.min(lows, axis=0), np.max(highs, axis=0)
    return Extent(np.concatenate(skipped), low.astype(float), high.astype(float))


def digest(values: Values, threads: int) -> str:
    """A hash of all the values, whatever their order in memory."""
    hashes = map_blocks(lambda _, block: hashlib.sha256(block.data).digest(), values, threads)
    return hashlib.sha256(b"".join(hashes)).hexdigest()


def fingerprint(values: Values) -> tuple[tuple[int, ...], str]:
    """The shape, and a hash of a few rows. Of a file these are the first, so that a rank does not
    read other ranks' shards.
    """
    step = 1 if isinstance(values, StoredRows) else -(-len(values) // FINGERPRINT_ROWS)
    rows = pick(values, np.arange(0, min(len(values), step * FINGERPRINT_ROWS), step))
    return values.shape, hashlib.sha256(rows.tobytes()).hexdigest()


def _bounds_on_gpu(start: int, block: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    columns = block.T.copy()  # CuPy reduces quickly only along what is contiguous
    usable = np.isfinite(columns).all(axis=0)
    low = np.where(usable, columns, np.inf).min(axis=1)
    high = np.where(usable, columns, -np.inf).max(axis=1)
    return start + to_host(np.flatnonzero(~usable)), to_host(low), to_host(high)


@kernel
def _bounds(block: ndarray, low: ndarray, high: ndarray, broken: ndarray) -> None:
    for i in range(len(block)):
        faults = 0
        for column in range(block.shape[1]):
            faults += not abs(block[i, column]) < np.inf
        broken[i] = faults > 0
        if not faults:
            for column in range(block.shape[1]):
                value = block[i, column]
                low[column] = value if value < low[column] else low[column]
                high[column] = value if value > high[column] else high[column]
