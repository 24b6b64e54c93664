"""The sample of rows in which preset auto looks for structure. Each shard gives its part."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ... import sizing
from ...parallel.rows import DistributedRows, Partition
from ...preprocess.blocks import Extent, draw_indices, map_blocks, own_blocks, shard_extent
from ...utils.jit import kernel
from .duplicate_rows import DuplicateGroups, are_groups, judged
from .ties import Quantisation, find_quantisation

NEGATIVE_ZERO = 0x80000000  # the bits of a float32
TIE_PROBES = 1024  # rows that judge the columns; a fixed count gives one verdict at any size
GRID_REPEATS = 0.25  # where this share of the distinct rows recur, even a fine grid shows
MAX_OUTLIERS = 4  # up to this many far rows are mistakes, and more are data


@dataclass(frozen=True)
class Sample:
    rows: DistributedRows
    drawn: int  # rows, before any were dropped
    low: ndarray  # the bounding box
    high: ndarray
    duplicates: DuplicateGroups | None  # the rows that have very many copies
    copies: ndarray  # the drawn rows that each row of this rank's shard stands for
    ties: Quantisation | None  # if values were spread over those

    @property
    def gridded(self) -> bool:
        """Whether those of every column were."""
        return bool(self.ties and self.ties.whole)


@dataclass(frozen=True)
class Distinct:
    rows: ndarray  # all different
    copies: ndarray  # the rows that each stands for, in all shards
    grouped: ndarray  # whether those are enough for a duplicate group
    ties: Quantisation | None = None  # as in `Sample`


def draw_sample(
    rows: DistributedRows, size: int, rng: Generator, min_size: int = sizing.MIN_CLUSTER
) -> Sample:
    """About `size` of the rows, or all, without copies and outliers. Every rank calls this.

    `min_size` copies of a row may be a cluster.
    """
    local, partition = rows.local, rows.partition
    drawn = rows.take_from_shard(_drawn_indices(rows, size, rng))
    total = partition.total(len(drawn))
    least = max(sizing.MIN_CLUSTER, min_size * total / rows.shape[0])
    distinct = without_repeats(drawn, rng, partition, least)
    usual, box = without_outliers(distinct.rows, partition)
    kept = distinct.rows if usual.all() else distinct.rows[usual]
    duplicates = None
    if len(points := partition.concatenate(distinct.rows[distinct.grouped])):
        duplicates = _judged(points, distinct.rows[~distinct.grouped], rows, rng)
    unchanged = kept is drawn and len(kept) == rows.shard_rows == local.shape[0]
    sampled = rows.with_local(local if unchanged else local.with_rows(kept))
    return Sample(
        sampled, total, box.low, box.high, duplicates, distinct.copies[usual], distinct.ties
    )


def gather_rows(sample: Sample, size: int, rng: Generator) -> tuple[ndarray, ndarray]:
    """About `size` of the sample's rows, or all, on every rank's host and in random order. Also
    their copies.
    """
    rows, shuffling = sample.rows, np.random.default_rng(rng.integers(1 << 63))
    indices = _drawn_indices(rows, size, rng)
    copies = rows.partition.concatenate(sample.copies[indices])
    order = shuffling.permutation(len(copies))
    if rows.whole:  # then one copy will do
        return rows.local.take_many(indices[order], rows.partition.device.threads), copies[order]
    return rows.partition.concatenate(rows.take_from_shard(indices))[order], copies[order]


def _drawn_indices(rows: DistributedRows, size: int, rng: Generator) -> ndarray:
    """This rank's shard's part of `size` rows."""
    return draw_indices(rows.shard_rows, -(-size * rows.shard_rows // rows.shape[0]), rng)


def without_outliers(rows: ndarray, partition: Partition) -> tuple[ndarray, Extent]:
    """Which rows to keep, and their box. The odd row far outside would stretch the noise's."""
    every = np.ones(len(rows), bool)
    # Deal the rows into so many groups that most have no outlier. Their median box then has none.
    groups = 2 * MAX_OUTLIERS + 1
    spare = len(rows) % groups
    if partition.total(len(rows) - spare) < 64 * MAX_OUTLIERS:
        return every, shard_extent(rows, partition)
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
        if partition.total(int(far.sum())) <= MAX_OUTLIERS:
            return ~far, shard_extent(rows[~far], partition)
    return every, shard_extent(extremes.astype(np.float32), partition)


def without_repeats(
    rows: ndarray, rng: Generator, partition: Partition, min_group: float = np.inf
) -> Distinct:
    """Each row once, with its count of copies, since the copies would be infinitely dense.
    A duplicate group has `min_group` or more. Every stage that seeks structure draws from here.

    Tied values are spread over their step. Where that parts all copies, they are kept, since they
    carry the density.
    """
    factors = partition.broadcast(rng.integers(1 << 63, size=(rows.shape[1],), dtype=np.uint64))
    mine = map_blocks(
        lambda _, block: _hashes(block.view(np.uint32), 2 * factors + 1),
        own_blocks(rows, partition)[1],
        partition.device.threads,
    )
    keys = partition.comm.concatenate(np.concatenate(mine))
    ordered = np.sort(keys)

    def single(points: ndarray) -> Distinct:
        return Distinct(points, np.ones(len(points)), np.zeros(len(points), bool))

    def spread(found: Distinct) -> Distinct:
        """A duplicate group stays where it is."""
        usual = found.rows[~found.grouped] if found.grouped.any() else found.rows
        if not len(probe := _probe(usual, TIE_PROBES, partition)):
            return found
        ties = _agreed(find_quantisation(probe, probe, False), partition)
        moved = ties.spread(found.rows, rng)
        if found.grouped.any():
            moved[found.grouped] = found.rows[found.grouped]
        return replace(found, rows=moved, ties=ties if ties.width.any() else None)

    if len(keys) > 1 and np.all(ordered[1:] != ordered[:-1]):
        return spread(single(rows))

    _, first, copies = np.unique(keys, return_index=True, return_counts=True)
    start = sum(partition.allgather(len(rows))[: partition.index])

    own = np.flatnonzero((first >= start) & (first < start + len(rows)))
    own = own[np.argsort(first[own])]
    distinct = rows[first[own] - start]
    if len(first) == 1:  # all rows are equal, and any two points near them will do
        pair = distinct.repeat(2, axis=0)
        return single(pair + rng.uniform(-0.5, 0.5, pair.shape).astype(np.float32))
    some, different = (_probe(part, TIE_PROBES, partition) for part in (rows, distinct))
    recurring = bool(np.mean(copies > 1) >= GRID_REPEATS)
    ties = _agreed(find_quantisation(some, different, recurring), partition)
    if ties.whole:
        return replace(single(ties.spread(rows, rng)), ties=ties)
    return spread(Distinct(distinct, copies[own].astype(float), are_groups(copies, min_group)[own]))


def _probe(rows: ndarray, size: int, partition: Partition) -> ndarray:
    """About `size` of all shards' rows, the same in every run."""
    share = -(-size * len(rows) // max(partition.total(len(rows)), 1))
    return partition.concatenate(rows[draw_indices(len(rows), share, np.random.default_rng(0))])


def _agreed(ties: Quantisation, partition: Partition) -> Quantisation:
    """Rank 0's, since processors of different types may round a close call differently."""
    return partition.comm.broadcast_value(ties)


def _judged(
    points: ndarray, others: ndarray, rows: DistributedRows, rng: Generator
) -> DuplicateGroups:
    some = _probe(others, sizing.GRAPH_ROWS, rows.partition)
    own = np.random.default_rng(rng.integers(1 << 63))  # only rank 0 draws from it
    return rows.lead(lambda: judged(points, own.permutation(some), rows.spread, own))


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
