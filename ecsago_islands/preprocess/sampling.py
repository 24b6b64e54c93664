"""The sample of rows in which preset auto looks for structure.

It may be spread over several ranks, its sharers, which then call these functions together.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.passes import Backend
from ..parallel.communicator import Communicator
from ..utils.jit import kernel
from .blocks import extent_of

GRID_REPEATS = 0.25  # on a grid, at least this share of the distinct rows recur
FEW_LEVELS = 4
MOST_STRAYS = 4
NEGATIVE_ZERO = 0x80000000  # the bits of a float32


@dataclass(frozen=True)
class Sample:
    mine: Backend  # this rank's rows of it
    drawn: int  # rows on all ranks, before any were dropped
    repeats: float  # the share of those that were copies
    low: ndarray  # the bounding box
    high: ndarray


def draw_sample(backend: Backend, size: int, rng: Generator, sharers: Communicator) -> Sample:
    """`size` of this rank's rows, or all."""
    drawn = backend.take(draw_indices(backend.shape[0], size, rng))
    rows, repeats = without_repeats(drawn, rng, sharers)
    rows = without_strays(rows, sharers)
    count = sum(sharers.share(len(drawn)))
    mine = backend if rows is drawn and size >= backend.shape[0] else backend.sibling(rows)
    return Sample(mine, count, repeats, *extent_of(rows).box(sharers))


def draw_indices(rows: int, size: int, rng: Generator) -> ndarray:
    """`size` distinct row numbers, ascending: one from each of as many equal stretches, or all."""
    if size >= rows:
        return np.arange(rows)
    bounds = np.arange(size + 1) * rows // size
    return rng.integers(bounds[:-1], bounds[1:])


def without_strays(rows: ndarray, sharers: Communicator) -> ndarray:
    """Drop the odd row far outside the box of the others, which would stretch the background."""
    # Each of these interleaved parts spans about the whole box, and most have no stray.
    parts = 2 * MOST_STRAYS + 1
    spare = len(rows) % parts
    if sum(sharers.share(len(rows) - spare)) < 64 * MOST_STRAYS:
        return rows
    stack = extent_of(rows[: len(rows) - spare].reshape(-1, parts * rows.shape[1]))
    lows, highs = (bounds.reshape(parts, -1) for bounds in stack.box(sharers))
    low, high = np.median(lows, axis=0), np.median(highs, axis=0)
    margin = np.maximum(high - low, 0.1 * (high - low).max()) / 2

    def outside(points: ndarray) -> ndarray:
        return ((points < low - margin) | (points > high + margin)).any(axis=1)

    extremes = np.vstack([lows, highs, rows[len(rows) - spare :]])
    if not any(sharers.share(bool(outside(extremes).any()))):
        return rows
    far = outside(rows)
    return rows[~far] if sum(sharers.share(int(far.sum()))) <= MOST_STRAYS else rows


def without_repeats(rows: ndarray, rng: Generator, sharers: Communicator) -> tuple[ndarray, float]:
    """Rows that are all different, since copies of one row would be an infinitely dense cluster.

    Copies are normally dropped. Where they come from rounding to a grid they carry the density,
    so they are kept and spread over their cell. Also returns the share of rows that were copies.
    """
    factors = rng.integers(1 << 63, size=rows.shape[1:], dtype=np.uint64)
    keys = sharers.concatenate(
        _hashes(rows.view(np.uint32), 2 * sharers.broadcast(np.asarray(factors)) + 1)
    )
    ordered = np.sort(keys)
    if len(keys) > 1 and np.all(ordered[1:] != ordered[:-1]):
        return rows, 0.0
    _, first, copies = np.unique(keys, return_index=True, return_counts=True)
    first = np.sort(first) - sum(sharers.share(len(rows))[: sharers.rank])
    distinct, repeats = rows[first[(first >= 0) & (first < len(rows))]], 1 - len(first) / len(keys)
    if len(first) == 1:  # a cell of any width will do
        twins = distinct.repeat(2, axis=0)
        return twins + rng.uniform(-0.5, 0.5, twins.shape).astype(np.float32), 1.0
    if np.mean(copies > 1) >= GRID_REPEATS:
        steps = np.array([_grid_step(sharers.concatenate(np.unique(x))) for x in distinct.T])
        if not np.isnan(steps).any():
            return (rows + rng.uniform(-0.5, 0.5, rows.shape) * steps).astype(np.float32), repeats
    return distinct, repeats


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
    if len(gaps) < FEW_LEVELS:  # categories rather than rounding: keep the cells apart
        return gaps.min() / 8 if len(gaps) else 0.0
    return gaps.min() if np.median(gaps) < 1.5 * gaps.min() else np.nan
