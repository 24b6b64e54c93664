"""The passes on this rank's cores."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ..combining import concatenating
from ..device import KEEPING_COLUMNS, PART_ROWS, Backend, Device, RowSource, Weighed
from ..groups import group_means
from ..loading import copy_rows
from ..passes import (
    RADIAL_BINS,
    STEPS,
    TOP_K,
    Anchors,
    BallSums,
    Components,
    Cut,
    Descent,
    MixtureSums,
    Moments,
    Nearest,
    OverlapGraph,
    Overlaps,
    as_float32,
    component_lengths,
    counting_cut,
    unit_lengths,
)
from ..searches import Searches
from . import balls, mixtures
from .anchors import nearest_met, weighed
from .descent import place
from .distances import PANEL
from .edges import summed_edges
from .projection import CpuProjection, project
from .routing import Met, Work, by_cell
from .searches import first_near
from .slabs import Slabs


def _panels(values: ndarray) -> ndarray:
    """Regroup (centres, ...) as (panels, ..., PANEL), padded with zeros."""
    padded = np.zeros((len(values) + -len(values) % PANEL, *values.shape[1:]), np.float32)
    padded[: len(values)] = values
    return as_float32(np.moveaxis(padded.reshape(-1, PANEL, *values.shape[1:]), 1, -1))


def _arrays(mixture: Components) -> tuple[ndarray, ndarray, ndarray]:
    return as_float32(mixture.centers), as_float32(mixture.offset), as_float32(mixture.rate)


def open_cpu(rows: RowSource, device: Device) -> "CpuBackend":
    pool = ThreadPoolExecutor(device.threads) if device.threads > 1 else None
    return CpuBackend(copy_rows(rows, 0, np.empty(rows.shape, np.float32), pool), pool)


class CpuBackend(Backend):
    def __init__(self, rows: ndarray, pool: Executor | None, kept: Weighed | None = None) -> None:
        self.rows = np.require(rows, np.float32, ["C", "A", "W"])
        self.shape = (rows.shape[0], rows.shape[1])
        self.slabs = Slabs(*self.shape, pool)
        self._kept = kept

    def take(self, indices: ndarray) -> ndarray:
        return self.rows.take(indices, axis=0)

    def first_near(self, searches: Searches, radius2: float) -> ndarray:
        return first_near(self.rows, searches, radius2, self.slabs.pool)

    def with_rows(self, rows: ndarray) -> "CpuBackend":
        return CpuBackend(rows, self.slabs.pool)

    def stretch(self, start: int, stop: int) -> "CpuBackend":
        kept = self._kept and self._kept[start:stop]
        return CpuBackend(self.rows[start:stop], self.slabs.pool, kept)

    def parts(self) -> Iterator["CpuBackend"]:
        starts = range(0, self.shape[0], PART_ROWS)
        return (self.stretch(start, start + PART_ROWS) for start in starts)

    def ball_sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        panels, radii2 = _panels(centers), _panels(radii2)
        total = self.slabs.ordered_total(
            lambda slab, sums: balls.ball_sums(self.rows[slab], panels, radii2, sums),
            (2, len(panels), PANEL),
        )
        count, d2 = total.reshape(2, -1)[:, : len(centers)]
        return BallSums(count.astype(np.int64), d2)

    def radial_histograms(self, centers: ndarray, outer2: ndarray) -> ndarray:
        panels, outer2 = _panels(centers), _panels(outer2)
        return self.slabs.total(
            lambda slab, counts: balls.radial_histograms(self.rows[slab], panels, outer2, counts),
            (len(centers), RADIAL_BINS),
            np.int64,
        )

    def mean_shift_sums(self, centers: ndarray, radii2: ndarray) -> ndarray:
        factors = as_float32(STEPS / unit_lengths(radii2))
        inputs = as_float32(centers), _panels(centers), _panels(radii2), factors
        sums = self.slabs.total(
            lambda slab, sums: balls.mean_shift_sums(self.rows[slab], *inputs, sums),
            (len(centers), self.shape[1] + 1),
        )
        sums[:, :-1] /= factors[:, None]
        return sums

    def assign(self, mixture: Components) -> tuple[ndarray, ndarray]:
        arrays = _arrays(mixture)
        owner, least = np.empty(self.shape[0], np.int32), np.empty(self.shape[0], np.float32)

        def one(slab: slice) -> None:
            component, nll = mixtures.rank(self.rows[slab], *arrays)
            owner[slab], least[slab] = component[:, 0], nll[:, 0]

        self.slabs.each(one)
        return owner, least

    def nearest_moments(self, centers: ndarray, sigma2: ndarray) -> Moments:
        arrays, lengths, falloff = _arrays(Nearest(centers)), unit_lengths(sigma2), -0.5 / sigma2

        def add(slab: slice, steps: ndarray) -> None:
            component, nll = mixtures.rank(self.rows[slab], *arrays)
            resp = np.zeros((len(component), TOP_K + 1), np.float32)
            resp[:, 0] = np.exp(nll[:, 0] * falloff[component[:, 0]])
            mixtures.add_moments(self.rows[slab], component, nll, resp, *arrays, lengths, steps)

        return Moments.from_steps(self.slabs.total(add, (len(centers), self.shape[1] + 2)), lengths)

    def mixture_sums(self, mixture: Components) -> MixtureSums:
        arrays, lengths, size = _arrays(mixture), component_lengths(mixture), len(mixture.centers)
        overlaps = []

        def add(slab: slice, steps: ndarray) -> None:
            component, nll = mixtures.rank(self.rows[slab], *arrays)
            resp = mixtures.responsibilities(nll, float(mixture.noise_nll))
            mixtures.add_moments(self.rows[slab], component, nll, resp, *arrays, lengths, steps)
            steps[-1, -1] += np.rint(resp[:, TOP_K] * STEPS).sum(dtype=float)
            overlaps.append(
                mixtures.summed_pairs(*mixtures.list_overlaps(component, nll, resp, size))
            )

        steps = self.slabs.total(add, (size + 1, self.shape[1] + 2))
        pairs, terms = mixtures.summed_pairs(*concatenating(overlaps))
        order = np.argsort(pairs @ np.array([size + 1, 1]))
        overlap = OverlapGraph(*pairs[order].T.astype(np.int64), *terms[order].T)
        return MixtureSums(Moments.from_steps(steps[:-1], lengths), steps[-1, -1] / STEPS, overlap)

    def mixture_owners(self, mixture: Components, cluster: ndarray) -> tuple[ndarray, ndarray]:
        arrays, cluster = _arrays(mixture), cluster.astype(np.int32)
        owner, membership = np.empty(self.shape[0], np.int32), np.empty(self.shape[0], np.float32)

        def one(slab: slice) -> None:
            component, nll = mixtures.rank(self.rows[slab], *arrays)
            resp = mixtures.responsibilities(nll, float(mixture.noise_nll))
            mixtures.write_owners(component, resp, cluster, owner[slab], membership[slab])

        self.slabs.each(one)
        return owner, membership

    def anchor_weights(self, anchors: Anchors) -> tuple[ndarray, ...]:
        return self._by_cell(anchors, weighed)[:2]

    def nearest_anchors(self, anchors: Anchors, places: int) -> tuple[ndarray, ...]:
        return self._by_cell(anchors, partial(nearest_met, places))

    def group_means(self, group: ndarray, count: int) -> ndarray:
        return group_means(self.rows, group, count, self.slabs.pool)

    def edges(self, overlaps: Overlaps, first: int, last: int) -> csr_array:
        return summed_edges(overlaps, first, last, self.slabs.pool)

    def tip_counts(self, descent: Descent) -> ndarray:
        cut, counts = counting_cut(descent), np.zeros(descent.tips + 1, np.int64)
        self._kept = None
        if (voters := descent.voters) and self.shape[1] >= KEEPING_COLUMNS:
            self._kept = Weighed(voters.anchors, self._by_cell(voters.anchors, weighed))
        for part in self.parts():
            counts += np.bincount(part.place(descent, cut)[0] + 1, None, len(counts))
        return counts[1:]

    def place(self, descent: Descent, cut: Cut) -> tuple[ndarray, ...]:
        work = partial(place, _arrays(descent.components), descent, descent.parting, cut)
        lists: tuple[ndarray, ...] = ()
        if voters := descent.voters:
            if not (self._kept and self._kept.is_for(voters.anchors)):
                return self._by_cell(voters.anchors, lambda x, met: work(x, *weighed(x, met)))
            lists = self._kept.lists
        return concatenating(
            self.slabs.map(lambda slab: work(self.rows[slab], *(own[slab] for own in lists)))
        )

    def _by_cell(self, anchors: Anchors, work: Work) -> tuple[ndarray, ...]:
        if not anchors.routing:
            met = Met.everything(anchors)
            return concatenating(self.slabs.map(lambda slab: work(self.rows[slab], met)))
        cell = self.assign(Nearest(anchors.routing.cells, anchors.routing.bias))[0]
        return by_cell(self.rows, cell, anchors, work, self.slabs.pool)

    def project(self, mixture: Components, directions: ndarray) -> CpuProjection:
        centers, directions = as_float32(mixture.centers), as_float32(directions)
        owner, _ = self.mixture_owners(mixture, np.zeros(len(centers)))
        coordinates = np.empty((self.shape[0], directions.shape[1]), np.float32)
        axes = directions.T.copy()
        self.slabs.each(lambda s: project(self.rows[s], owner[s], centers, axes, coordinates[s]))
        return CpuProjection(owner, coordinates, component_lengths(mixture), self.slabs)

    def close(self) -> None:
        del self.rows
        if self.slabs.pool:
            self.slabs.pool.shutdown(cancel_futures=True)
