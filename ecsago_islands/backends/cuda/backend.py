"""The passes on one GPU. Scratch memory does not grow as rows times centres."""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..combining import concatenating
from ..device import PART_ROWS, Backend, Device, RowSource
from ..passes import (
    Anchors,
    BallSums,
    Components,
    MixtureSums,
    Moments,
    Nearest,
    component_lengths,
    unit_lengths,
)
from .anchors import vote, weighed_chunks
from .balls import CudaBalls
from .devices import using
from .loading import ROW_PADDING, load_rows
from .mixtures import MomentSums, OverlapTable, Ranked, owner_counts, owners, responsible
from .projection import CudaProjection
from .ranking import Wanted
from .runtime import launch, round_up, upload


def open_cuda(rows: RowSource, device: Device) -> "CudaBackend":
    with using(device.gpu):
        return CudaBackend(load_rows(rows, device.threads), rows.shape[0], device)


class CudaBackend(Backend):
    def __init__(self, padded_rows: Any, n_rows: int, place: Device) -> None:
        self.rows, self.shape = padded_rows, (n_rows, padded_rows.shape[1])
        self._place = place
        self.balls = CudaBalls(self.rows, n_rows, place.streams)

    def take(self, indices: ndarray) -> ndarray:
        if not len(indices):
            return np.empty((0, self.shape[1]), np.float32)
        with using(self._place.gpu):
            return self.rows.take(upload(indices, np.int64), axis=0).get()

    def with_rows(self, rows: ndarray) -> "CudaBackend":
        return open_cuda(rows, self._place)

    def stretch(self, start: int, stop: int) -> "CudaBackend":
        rows = self.rows[start : round_up(stop, ROW_PADDING)]
        part = CudaBackend(rows, stop - start, self._place)
        part.balls.whole = self.balls, start
        return part

    def parts(self) -> Iterator["CudaBackend"]:
        for start in range(0, self.shape[0], PART_ROWS):
            yield self.stretch(start, min(start + PART_ROWS, self.shape[0]))

    def close(self) -> None:
        del self.rows, self.balls

    def ball_sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        with using(self._place.gpu):
            return self.balls.sums(centers, radii2)

    def radial_histograms(self, centers: ndarray, outer2: ndarray) -> ndarray:
        with using(self._place.gpu):
            return self.balls.histograms(centers, outer2)

    def mean_shift_sums(self, centers: ndarray, radii2: ndarray) -> ndarray:
        with using(self._place.gpu):
            return self.balls.mean_shift(centers, radii2)

    def assign(self, mixture: Components) -> tuple[ndarray, ndarray]:
        with using(self._place.gpu):
            owner, nll = owners(Ranked(self._unpadded, mixture, Wanted(1, 1)))
            return owner.get(), nll.get()

    def nearest_moments(self, centers: ndarray, sigma2: ndarray) -> Moments:
        with using(self._place.gpu):
            ranked = Ranked(self._unpadded, Nearest(centers), Wanted(1, 1))
            moments = MomentSums(ranked, unit_lengths(sigma2), upload(-0.5 / sigma2))
            for chunk in ranked.chunks():
                moments.add(chunk)
            return moments.total()[0]

    def mixture_sums(self, mixture: Components) -> MixtureSums:
        with using(self._place.gpu):
            ranked = responsible(self._unpadded, mixture, sure=2)
            moments, overlaps = MomentSums(ranked, component_lengths(mixture)), OverlapTable(ranked)
            for chunk in ranked.chunks():
                moments.add(chunk)
                overlaps.add()
            return MixtureSums(*moments.total(), overlaps.graph())

    def mixture_owners(self, mixture: Components, cluster: ndarray) -> tuple[ndarray, ndarray]:
        with using(self._place.gpu):
            owner, share = owners(responsible(self._unpadded, mixture), upload(cluster, np.int32))
            return owner.get(), share.get()

    def owner_counts(self, mixture: Components) -> ndarray:
        with using(self._place.gpu):
            return owner_counts(responsible(self._unpadded, mixture))

    def anchor_weights(self, anchors: Anchors) -> tuple[ndarray, ndarray]:
        with using(self._place.gpu):
            chunks = weighed_chunks(self._unpadded, anchors)
            return concatenating((nearest.get(), weights.get()) for _, nearest, weights in chunks)

    def anchor_votes(
        self, anchors: Anchors, cluster: ndarray, depth: ndarray
    ) -> tuple[ndarray, ndarray]:
        with using(self._place.gpu):
            labels, membership = vote(self._unpadded, anchors, cluster, depth)
            return labels.get(), membership.get()

    def project(self, mixture: Components, directions: ndarray) -> CudaProjection:
        (n_rows, columns), width = self.shape, directions.shape[1]
        with using(self._place.gpu):
            ranked = responsible(self._unpadded, mixture)
            owner, coordinates = owners(ranked)[0], cupy.empty((n_rows, width), np.float32)
            inputs = self.rows, n_rows, owner, ranked.centers.points, upload(directions), width
            launch("projection.cu:project", columns, coordinates.size, *inputs, coordinates)
        return CudaProjection(owner, coordinates, component_lengths(mixture), columns)

    @property
    def _unpadded(self) -> Any:
        return self.rows[: self.shape[0]]
