"""The passes on this rank's cores."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np
import scipy.linalg.cython_blas  # noqa: F401  (Numba's BLAS: loaded now, so it can be limited)
from numpy import ndarray

from ..loading import copy_rows
from ..passes import (
    PART_ROWS,
    RUNGS,
    TOP,
    BallSums,
    Contacts,
    Device,
    Mixture,
    MixtureSums,
    Moments,
    Rows,
    as_float32,
    by_distance,
)
from . import balls, mixtures
from .distances import PANEL
from .projection import CpuCells
from .slabs import Slabs


def _panels(values: ndarray) -> ndarray:
    """Regroup (centres, ...) as (panels, ..., PANEL), padded with zeros."""
    padded = np.zeros((len(values) + -len(values) % PANEL, *values.shape[1:]), np.float32)
    padded[: len(values)] = values
    return as_float32(np.moveaxis(padded.reshape(-1, PANEL, *values.shape[1:]), 1, -1))


def _arrays(mixture: Mixture) -> tuple[ndarray, ndarray, ndarray]:
    return as_float32(mixture.centers), as_float32(mixture.offset), as_float32(mixture.rate)


def open_cpu(rows: Rows, device: Device) -> "CpuBackend":
    pool = ThreadPoolExecutor(device.threads) if device.threads > 1 else None
    return CpuBackend(copy_rows(rows, 0, np.empty(rows.shape, np.float32), pool), pool)


class CpuBackend:
    def __init__(self, rows: ndarray, pool: Executor | None) -> None:
        self.rows = np.require(rows, np.float32, ["C", "A", "W"])
        self.shape = (rows.shape[0], rows.shape[1])
        self.slabs = Slabs(*self.shape, pool)

    def take(self, indices: ndarray) -> ndarray:
        return self.rows.take(indices, axis=0)

    def sibling(self, rows: ndarray) -> "CpuBackend":
        return CpuBackend(rows, self.slabs.pool)

    def parts(self) -> Iterator["CpuBackend"]:
        starts = range(0, self.shape[0], PART_ROWS)
        return (self.sibling(self.rows[start : start + PART_ROWS]) for start in starts)

    def ball_sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        panels, radii2 = _panels(centers), _panels(radii2)
        total = self.slabs.total(
            lambda slab, sums: balls.ball_sums(self.rows[slab], panels, radii2, sums),
            (2, len(panels), PANEL),
        )
        count, d2 = total.reshape(2, -1)[:, : len(centers)]
        return BallSums(count.astype(np.int64), d2)

    def ball_ladders(self, centers: ndarray, tops: ndarray) -> ndarray:
        panels, tops = _panels(centers), _panels(tops)
        return self.slabs.total(
            lambda slab, counts: balls.ball_ladders(self.rows[slab], panels, tops, counts),
            (len(centers), RUNGS),
            np.int64,
        )

    def ball_pulls(self, centers: ndarray, radii2: ndarray) -> ndarray:
        inputs = as_float32(centers), _panels(centers), _panels(radii2)
        return self.slabs.total(
            lambda slab, sums: balls.ball_pulls(self.rows[slab], *inputs, sums),
            (len(centers), self.shape[1] + 1),
        )

    def cheapest(self, mixture: Mixture) -> tuple[ndarray, ndarray]:
        arrays = _arrays(mixture)
        owner, least = np.empty(self.shape[0], np.int32), np.empty(self.shape[0], np.float32)

        def one(slab: slice) -> None:
            who, cost = mixtures.rank(self.rows[slab], *arrays)
            owner[slab], least[slab] = who[:, 0], cost[:, 0]

        self.slabs.each(one)
        return owner, least

    def nearest_moments(self, centers: ndarray, sigma2: ndarray) -> Moments:
        arrays = _arrays(by_distance(centers))

        def add(slab: slice, sums: ndarray) -> None:
            who, cost = mixtures.rank(self.rows[slab], *arrays)
            share = np.zeros((len(who), TOP + 1), np.float32)
            share[:, 0] = np.exp(cost[:, 0] * (-0.5 / sigma2)[who[:, 0]])
            mixtures.add_moments(self.rows[slab], who, cost, share, *arrays[1:], sums)

        return Moments(self.slabs.total(add, (len(centers), self.shape[1] + 2)))

    def mixture_sums(self, mixture: Mixture) -> MixtureSums:
        arrays, size = _arrays(mixture), len(mixture.centers) + 1

        def one(slab: slice) -> tuple[ndarray, tuple[ndarray, ndarray]]:
            who, cost = mixtures.rank(self.rows[slab], *arrays)
            share = mixtures.shares(cost, float(mixture.background))
            sums = np.zeros((size, self.shape[1] + 2))
            mixtures.add_moments(self.rows[slab], who, cost, share, *arrays[1:], sums)
            sums[-1, -1] = share[:, TOP].sum(dtype=float)
            return sums, mixtures.list_contacts(who, cost, share, size - 1)

        total, table = np.zeros((size, self.shape[1] + 2)), np.zeros((size * size, 2))
        for sums, terms in self.slabs.map(one):
            total += sums
            mixtures.add_terms(table.reshape(-1), *terms)
        pairs = np.flatnonzero(table[:, 0] + table[:, 1] > 0)
        contacts = Contacts(pairs // size, pairs % size, table[pairs, 0], table[pairs, 1])
        return MixtureSums(Moments(total[:-1]), total[-1, -1], contacts)

    def mixture_owners(self, mixture: Mixture, cluster: ndarray) -> tuple[ndarray, ndarray]:
        arrays, cluster = _arrays(mixture), cluster.astype(np.int32)
        owner, membership = np.empty(self.shape[0], np.int32), np.empty(self.shape[0], np.float32)

        def one(slab: slice) -> None:
            who, cost = mixtures.rank(self.rows[slab], *arrays)
            share = mixtures.shares(cost, float(mixture.background))
            mixtures.write_owners(who, share, cluster, owner[slab], membership[slab])

        self.slabs.each(one)
        return owner, membership

    def owner_counts(self, mixture: Mixture) -> ndarray:
        arrays, count = _arrays(mixture), len(mixture.centers)

        def add(slab: slice, counts: ndarray) -> None:
            who, cost = mixtures.rank(self.rows[slab], *arrays)
            stray = mixtures.shares(cost, float(mixture.background))[:, TOP] > 0.5
            owner = np.where(stray, ~who[:, 0], who[:, 0])
            counts += np.bincount(owner + count, minlength=2 * count)

        return self.slabs.total(add, (2 * count,), np.int64)

    def cells(self, mixture: Mixture, directions: ndarray) -> CpuCells:
        centers, directions = as_float32(mixture.centers), as_float32(directions)
        owner, _ = self.mixture_owners(mixture, np.zeros(len(centers)))
        coordinates = np.empty((self.shape[0], directions.shape[1]), np.float32)

        def one(slab: slice) -> None:
            np.matmul(self.rows[slab] - centers[owner[slab]], directions, out=coordinates[slab])

        self.slabs.each(one)
        return CpuCells(owner, coordinates, len(centers), self.slabs)

    def close(self) -> None:
        del self.rows
        if self.slabs.pool:
            self.slabs.pool.shutdown(cancel_futures=True)
