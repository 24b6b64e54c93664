"""Splits the rows into slabs, runs a kernel on each, and adds the slabs' sums in order."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import TypeVar

import numpy as np
import scipy.linalg.cython_blas  # noqa: F401  (Numba's BLAS: loaded now, so it can be limited)
from numpy import ndarray

from ..protocol import Assignment, BallSums, Moments, as_float32
from . import balls, nearest
from .distances import PANEL

T = TypeVar("T")

MOST_SLABS = 256
LEAST_SLAB_WORK = 1 << 16  # rows times (columns + 4): less does not repay a hand-over


def slab_bounds(rows: int, columns: int) -> list[slice]:
    """Slabs depend on the data's shape alone, so the thread count cannot change a sum."""
    size = max(-(-rows // MOST_SLABS), LEAST_SLAB_WORK // (columns + 4), 4 * PANEL)
    size += -size % (4 * PANEL)
    return [slice(start, start + size) for start in range(0, rows, size)]


def to_panels(values: ndarray) -> ndarray:
    """Regroup (centres, ...) as (panels, ..., PANEL), padded with zeros."""
    padded = np.zeros((len(values) + -len(values) % PANEL, *values.shape[1:]), np.float32)
    padded[: len(values)] = values
    return as_float32(np.moveaxis(padded.reshape(-1, PANEL, *values.shape[1:]), 1, -1))


class CpuBackend:
    def __init__(self, rows: ndarray, threads: int) -> None:
        self.rows = np.require(rows, np.float32, ["C", "A", "W"])
        self.shape = (rows.shape[0], rows.shape[1])
        self._slabs = slab_bounds(*self.shape)
        self._pool = ThreadPoolExecutor(threads) if min(threads, len(self._slabs)) > 1 else None

    def take(self, indices: ndarray) -> ndarray:
        return self.rows[indices]

    def ball_sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        panels, radii2 = to_panels(centers), to_panels(radii2)

        def one(slab: slice) -> ndarray:
            sums = np.zeros((2, len(panels), PANEL))
            balls.ball_sums(self.rows[slab], panels, radii2, sums)
            return sums

        count, d2 = self._total(one).reshape(2, -1)[:, : len(centers)]
        return BallSums(count.astype(np.int64), d2)

    def nearest_moments(self, centers: ndarray, sigma2: ndarray) -> Moments:
        centers = as_float32(centers)

        def one(slab: slice) -> ndarray:
            sums = np.zeros((len(centers), self.shape[1] + 2))
            nearest.add_moments(self.rows[slab], *self._nearest(slab, centers, sigma2), sums)
            return sums

        return Moments(self._total(one))

    def nearest(self, centers: ndarray, sigma2: ndarray) -> Assignment:
        centers = as_float32(centers)
        result = Assignment(np.empty(self.shape[0], np.int32), np.empty(self.shape[0], np.float32))

        def one(slab: slice) -> None:
            result.owner[slab], result.membership[slab], _ = self._nearest(slab, centers, sigma2)

        list(self._map(one))
        return result

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def _nearest(self, slab: slice, centers: ndarray, sigma2: ndarray) -> tuple[ndarray, ...]:
        rows = self.rows[slab]
        owner, d2 = np.empty(len(rows), np.int32), np.empty(len(rows), np.float32)
        nearest.nearest(rows, centers, owner, d2)
        return owner, np.exp(d2 * (-0.5 / sigma2)[owner]), d2

    def _map(self, work: Callable[[slice], T]) -> Iterable[T]:
        return (self._pool.map if self._pool else map)(work, self._slabs)

    def _total(self, work: Callable[[slice], ndarray]) -> ndarray:
        return reduce(np.ndarray.__iadd__, self._map(work))
