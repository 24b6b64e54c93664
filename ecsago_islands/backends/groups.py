"""Sorts rows by group, and takes the groups' sums and means on the host."""

from concurrent.futures import Executor
from itertools import pairwise

import numpy as np
from numpy import ndarray

from ..utils.jit import kernel

PIECE_VALUES = 1 << 21  # that one thread adds at a time


def members_of(group: ndarray, count: int) -> tuple[ndarray, ndarray]:
    """The rows of one group after another, ascending, and where each group's begin. `group` is as
    in `HeldRows.group_means`.
    """
    return _members(_by_row(group, np.int32), count)


def group_sums(
    group: ndarray, values: ndarray, count: int, factor: ndarray | None = None
) -> tuple[ndarray, ndarray]:
    """Each group's size, and the sum of its float32 `values`, times their row's `factor`. Both
    arrays have one or more for each row. `bincount` would first copy them at twice the size.
    """
    factor = np.ones(len(group)) if factor is None else factor.astype(float)
    return _sums(_by_row(group, np.int32), _by_row(values, np.float32), factor, count)


def group_means(rows: ndarray, group: ndarray, count: int, pool: Executor | None) -> ndarray:
    members, bounds = members_of(group, count)
    means, step = np.empty((count, rows.shape[1]), np.float32), PIECE_VALUES // rows.shape[1] + 1
    ends = np.union1d(np.searchsorted(bounds, np.arange(0, len(members), step)), [0, count])

    def fill(ends: tuple[int, int]) -> None:
        _means(rows, members, bounds[ends[0] :], means[ends[0] : ends[1]])

    list((pool.map if pool else map)(fill, pairwise(ends)))
    return means


def _by_row(values: ndarray, kind: type) -> ndarray:
    return np.ascontiguousarray(values if values.ndim == 2 else values[:, None], kind)


@kernel
def _members(group: ndarray, count: int) -> tuple[ndarray, ndarray]:
    bounds = np.zeros(count + 2, np.int64)
    for row in range(len(group)):
        for own in group[row]:
            bounds[own + 2] += own >= 0
    for own in range(count + 1):
        bounds[own + 1] += bounds[own]
    members = np.empty(bounds[-1], np.int32)
    for row in range(len(group)):
        for own in group[row]:
            if own >= 0:
                members[bounds[own + 1]] = row
                bounds[own + 1] += 1
    return members, bounds[:-1]


@kernel
def _sums(group: ndarray, values: ndarray, factor: ndarray, count: int) -> tuple[ndarray, ndarray]:
    sizes, sums = np.zeros(count, np.int64), np.zeros(count)
    for row in range(len(group)):
        for place in range(group.shape[1]):
            sizes[np.uint32(group[row, place])] += 1
            sums[np.uint32(group[row, place])] += values[row, place] * factor[row]
    return sizes, sums


@kernel
def _means(rows: ndarray, members: ndarray, bounds: ndarray, means: ndarray) -> None:
    sums = np.zeros(rows.shape[1])
    for own in range(len(means)):
        for member in members[bounds[own] : bounds[own + 1]]:
            row = rows[member]
            for column in range(len(row)):
                sums[column] += row[column]
        size = max(bounds[own + 1] - bounds[own], 1)
        for column in range(len(sums)):
            means[own, column], sums[column] = sums[column] / size, 0
