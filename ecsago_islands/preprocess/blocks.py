"""Passes over the input's values, a block at a time, whatever their type and order."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..parallel.rows import Partition
from ..readers.table.sparse import Csr, SparseRows, sketched
from ..readers.table.stored import (
    BLOCK_VALUES,
    FINGERPRINT_ROWS,
    StoredRows,
    Values,
    float_type,
    on_gpu,
    pick,
    stretch,
    to_host,
)
from ..utils.jit import kernel

T = TypeVar("T")

GPU_BLOCKS = 8  # a block on a GPU is as long as this many on the host


@dataclass(frozen=True)
class Extent:
    """Which rows have a missing or infinite value, and the bounding box of the others."""

    skipped: ndarray  # ascending
    low: ndarray
    high: ndarray


def as_floats(block: ndarray) -> ndarray:
    """Read-only native floats in C order, so that a kernel is compiled for two types at most."""
    dtype = float_type(block.dtype)
    if on_gpu(block):
        return block.astype(dtype, copy=False)
    block = np.require(block, dtype, ["C", "A", "E"]).view()
    block.flags.writeable = False
    return block


def map_blocks(
    work: Callable[[int, ndarray], T], values: Values, threads: int, blocks: int = 1
) -> list[T]:
    """Call `work` on so many `blocks` at a time, with their first row's number and their floats."""
    blocks, threads = (GPU_BLOCKS, 1) if on_gpu(values[:1]) else (blocks, threads)
    step = blocks * _block_rows(values)

    def one(start: int) -> T:
        return work(start, as_floats(values[start : start + step]))

    starts = range(0, len(values) or 1, step)
    if min(threads, len(starts)) == 1:
        return list(map(one, starts))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(one, starts))


def extent_of(values: Values, threads: int = 1) -> Extent:
    def one(start: int, block: ndarray) -> tuple[ndarray, ndarray, ndarray]:
        if on_gpu(block) and len(block):
            return _bounds_on_gpu(start, block)
        low, high = np.full((2, block.shape[1]), [[np.inf], [-np.inf]], block.dtype)
        broken = np.empty(len(block), bool)
        if len(block):
            _bounds(block, low, high, broken)
        return start + np.flatnonzero(broken), low, high

    # Longer blocks spare the GIL, and those of float32 need no copy.
    found = map_blocks(one, values, threads, 2 if values.dtype == np.float32 else 1)
    skipped, lows, highs = zip(*found, strict=True)
    low, high = np.min(lows, axis=0), np.max(highs, axis=0)
    return Extent(np.concatenate(skipped), low.astype(float), high.astype(float))


def own_blocks(values: Values, partition: Partition) -> tuple[int, Values]:
    """The blocks of its shard's `values` that this rank scans, and the first row of those."""
    start, stop = partition.span(len(values), GPU_BLOCKS * _block_rows(values))
    return start, stretch(values, start, stop)


def shard_extent(values: Values, partition: Partition) -> Extent:
    """The skipped rows of this rank's shard, and the box of all shards. Every rank calls this."""
    first, mine = own_blocks(values, partition)
    with partition.collective_errors():
        extent = extent_of(mine, partition.device.threads)
    boxes = partition.comm.concatenate(np.array([[extent.low, extent.high]]))
    return Extent(partition.join(first + extent.skipped), boxes[:, 0].min(0), boxes[:, 1].max(0))


def picked(values: Values, indices: ndarray, partition: Partition) -> ndarray:
    """As `pick`, for the `indices` of each shard in turn. Every rank calls this."""
    join = partition.comm.concatenate
    with partition.collective_errors():
        mine: Csr = pick(values, indices[slice(*partition.span(len(indices), 1))])
    if not isinstance(values, SparseRows):
        return join(mine)
    ends = np.append(0, join(np.diff(mine.indptr).astype(np.int64)).cumsum()).astype(np.int32)
    arrays = join(mine.data), join(mine.indices.astype(np.int32)), ends
    return type(mine)(arrays, (len(ends) - 1, values.shape[1]))


def digest(values: Values, partition: Partition) -> str:
    """A hash of all the values of this rank's shard, whatever their order in memory."""

    def one(_: int, block: ndarray) -> bytes:
        return hashlib.sha256(block.data).digest() if len(block) else b""

    with partition.collective_errors():
        mine = own_blocks(sketched(values), partition)[1]
        hashes = map_blocks(one, mine, partition.device.threads)
    joined = partition.join(np.frombuffer(b"".join(hashes), np.uint8))
    return hashlib.sha256(joined.tobytes()).hexdigest()


def fingerprint(values: Values) -> tuple[tuple[int, ...], str]:
    """The shape, and a hash of a few rows. Of a file these are the first, so that a rank does not
    read other ranks' shards.
    """
    step = 1 if isinstance(values, StoredRows) else -(-len(values) // FINGERPRINT_ROWS)
    rows = pick(sketched(values), np.arange(0, min(len(values), step * FINGERPRINT_ROWS), step))
    return values.shape, hashlib.sha256(rows.tobytes()).hexdigest()


def _block_rows(values: Values) -> int:
    return max(1, BLOCK_VALUES // values.shape[1])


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


def draw_indices(rows: int, size: int, rng: Generator) -> ndarray:
    """A stratified sample: one row number from each of `size` equal ranges, or all of them."""
    if size >= rows:
        return np.arange(rows)
    bounds = np.arange(size + 1) * rows // size
    return rng.integers(bounds[:-1], bounds[1:])
