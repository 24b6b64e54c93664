"""The sample of rows in which preset auto looks for structure. Each shard gives its part."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from .. import tuning
from ..parallel.rows import DistributedRows, Partition
from ..utils.jit import kernel
from .blocks import Extent, map_blocks, own_blocks, shard_extent

NEGATIVE_ZERO = 0x80000000  # the bits of a float32


@dataclass(frozen=True)
class Sample:
    rows: DistributedRows
    drawn: int  # rows, before any were dropped
    low: ndarray  # the bounding box
    high: ndarray


def draw_sample(rows: DistributedRows, size: int, rng: Generator) -> Sample:
    """About `size` of the rows, or all, without copies and outliers. Every rank calls this."""
    local, partition = rows.local, rows.partition
    drawn = rows.take_from_shard(_drawn_indices(rows, size, rng))
    kept, box = without_outliers(without_repeats(drawn, rng, partition), partition)
    unchanged = kept is drawn and len(kept) == rows.shard_rows == local.shape[0]
    sampled = rows.with_local(local if unchanged else local.with_rows(kept))
    return Sample(sampled, partition.total(len(drawn)), box.low, box.high)


def gather_rows(rows: DistributedRows, size: int, rng: Generator) -> ndarray:
    """About `size` of the rows, or all, on every rank's host and in random order."""
    shuffling = np.random.default_rng(rng.integers(1 << 63))
    indices = _drawn_indices(rows, size, rng)
    if rows.whole:  # then one copy will do
        return rows.local.take_many(shuffling.permutation(indices), rows.partition.device.threads)
    return shuffling.permutation(rows.partition.concatenate(rows.take_from_shard(indices)))


def _drawn_indices(rows: DistributedRows, size: int, rng: Generator) -> ndarray:
    """This rank's shard's part of `size` rows."""
    return draw_indices(rows.shard_rows, -(-size * rows.shard_rows // rows.shape[0]), rng)


def draw_indices(rows: int, size: int, rng: Generator) -> ndarray:
    """A stratified sample: one row number from each of `size` equal ranges, or all of them."""
    if size >= rows:
        return np.arange(rows)
    bounds = np.arange(size + 1) * rows // size
    return rng.integers(bounds[:-1], bounds[1:])


def without_outliers(rows: ndarray, partition: Partition) -> tuple[ndarray, Extent]:
    """The rows and their box, but for the odd row far outside, which would stretch the noise's."""
    # Deal the rows into so many groups that most have no outlier. Their median box then has none.
    groups = 2 * tuning.MAX_OUTLIERS + 1
    spare = len(rows) % groups
    if partition.total(len(rows) - spare) < 64 * tuning.MAX_OUTLIERS:
        return rows, shard_extent(rows, partition)
    side_by_side = rows[: len(rows) - spare].reshape(-1, groups * rows.shape[1])
    boxes = shard_extent(side_by_side, partition)
    lows, highs = boxes.low.reshape(groups, -1), boxes.high.reshape(groups, -1)
    low, high = np.median(lows, axis=0), np.median(highs, axis=0)
    margin = np.maximum(high - low, 0.1 * (high - low).max()) / 2

    def outside(points: ndarray) -> ndarray:
        return ((points < low - margin) | (points > high + margin)).any(axis=1)

    extremes = np.vstack([lows, highs, rows[len(rows) - spare :]])
    if partition.total(int(outside(extremes).sum())):
        far = outside(rows)
        if partition.total(int(far.sum())) <= tuning.MAX_OUTLIERS:
            return (kept := rows[~far]), shard_extent(kept, partition)
    return rows, shard_extent(extremes.astype(np.float32), partition)


def without_repeats(rows: ndarray, rng: Generator, partition: Partition) -> ndarray:
    """Rows that are all different, since copies of one row would be an infinitely dense cluster.

    Copies are normally dropped. Where they come from rounding to a grid they carry the density,
    so they are kept and spread over their cell.
    """
    factors = partition.broadcast(rng.integers(1 << 63, size=(rows.shape[1],), dtype=np.uint64))
    mine = map_blocks(
        lambda _, block: _hashes(block.view(np.uint32), 2 * factors + 1),
        own_blocks(rows, partition)[1],
        partition.device.threads,
    )
    keys = partition.comm.concatenate(np.concatenate(mine))
    ordered = np.sort(keys)
    if len(keys) > 1 and np.all(ordered[1:] != ordered[:-1]):
        return rows
    _, first, copies = np.unique(keys, return_index=True, return_counts=True)
    first = np.sort(first) - sum(partition.allgather(len(rows))[: partition.index])
    distinct = rows[first[(first >= 0) & (first < len(rows))]]
    if len(first) == 1:  # all rows are equal, and any two points near them will do
        pair = distinct.repeat(2, axis=0)
        return pair + rng.uniform(-0.5, 0.5, pair.shape).astype(np.float32)
    if np.mean(copies > 1) >= tuning.GRID_REPEATS:
        steps = np.array([_grid_step(partition.concatenate(np.unique(x))) for x in distinct.T])
        if not np.isnan(steps).any():
            return (rows + rng.uniform(-0.5, 0.5, rows.shape) * steps).astype(np.float32)
    return distinct


@kernel
def _hashes(words: ndarray, factors: ndarray) -> ndarray:
    keys = np.empty(len(words), np.uint64)
    for i in range(len(words)):
        key = np.uint64(0)
        for column in range(len(factors)):
            word = words[i, column]
            key += factors[column] * np.uint64(word if word != NEGATIVE_ZERO else 0)
        keys[i] = key
    return keys


def _grid_step(column: ndarray) -> float:
    """The width of a cell, or NaN if the values are not on a grid."""
    gaps = np.diff(np.unique(column))
    if len(gaps) < tuning.MAX_CATEGORIES:  # narrow cells keep categories apart
        return gaps.min() / 8 if len(gaps) else 0.0
    return gaps.min() if np.median(gaps) < 1.5 * gaps.min() else np.nan
