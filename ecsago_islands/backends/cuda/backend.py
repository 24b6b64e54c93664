"""The passes on one GPU. Scratch memory does not grow as rows times centres."""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..combining import concatenating
from ..device import PART_ROWS, Backend, Device, RowSource
from ..passes import Anchors, BallSums, Components, MixtureSums, Moments, Nearest, OverlapGraph
from .anchors import vote, weighed_chunks
from .balls import CudaBalls
from .devices import using
from .loading import ROW_PADDING, load_rows
from .projection import CudaProjection
from .runtime import NULL, add_slabs, launch, nan_padded, round_up, slab_zeros, upload
from .source import FIXED_POINT

# These follow the kernels' tiles and records.
RANK_TILE = 32
RANKING_BYTES = 64

COUNTER_COPIES = 64  # copies of a count, so that few atomics meet at one address
CHUNK_ROWS = 1 << 21  # rows whose rankings are held at once


def open_cuda(rows: RowSource, device: Device) -> "CudaBackend":
    with using(device.gpu):
        return CudaBackend(load_rows(rows, device.threads), rows.shape[0], device)


def _about(centers: ndarray, sums: ndarray) -> Moments:
    sums[:, :-2] -= sums[:, -2:-1] * centers.astype(np.float32)
    return Moments(sums)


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
        return CudaBackend(
            self.rows[start : round_up(stop, ROW_PADDING)], stop - start, self._place
        )

    def parts(self) -> Iterator["CudaBackend"]:
        for start in range(0, self.shape[0], PART_ROWS):
            n_rows = min(PART_ROWS, self.shape[0] - start)
            yield CudaBackend(self.rows[start : start + PART_ROWS], n_rows, self._place)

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
            owner, nll = self._owners(mixture, NULL)
            owner = owner.get()
            return np.maximum(owner, ~owner), nll.get()  # noise rows keep their component

    def nearest_moments(self, centers: ndarray, sigma2: ndarray) -> Moments:
        with using(self._place.gpu):
            falloff = upload(-0.5 / sigma2)
            partial = slab_zeros(self.shape[0], len(centers) + 1, self.shape[1] + 2)
            for chunk, rankings in self._rank(Nearest(centers), falloff):
                self._add_moments(chunk, rankings, partial)
            return _about(centers, add_slabs(partial).get()[:-1])

    def mixture_sums(self, mixture: Components) -> MixtureSums:
        size = len(mixture.centers) + 1
        with using(self._place.gpu):
            partial = slab_zeros(self.shape[0], size, self.shape[1] + 2)
            table = cupy.zeros((size * size, 2), np.int64)
            for chunk, rankings in self._rank(mixture):
                self._add_moments(chunk, rankings, partial)
                arguments = rankings, len(rankings), size - 1, table
                self._launch("mixtures.cu:add_overlaps", len(rankings), *arguments)
            total = add_slabs(partial)
            length, listed = cupy.zeros(1, np.int64), cupy.empty((len(table) // 2, 3), np.int64)
            self._launch("mixtures.cu:list_overlaps", len(table), table, len(table), length, listed)
            total, listed = total.get(), listed[: length.get()[0]].get()
        pairs, rows, entropy = listed[np.argsort(listed[:, 0])].T
        overlap = OverlapGraph(
            pairs // size, pairs % size, rows.astype(float), entropy / FIXED_POINT
        )
        return MixtureSums(_about(mixture.centers, total[:-1]), total[-1, -1], overlap)

    def mixture_owners(self, mixture: Components, cluster: ndarray) -> tuple[ndarray, ndarray]:
        with using(self._place.gpu):
            owner, membership = self._owners(mixture, upload(cluster, np.int32))
            return owner.get(), membership.get()

    def owner_counts(self, mixture: Components) -> ndarray:
        with using(self._place.gpu):
            counts = cupy.zeros((COUNTER_COPIES, 2 * len(mixture.centers)), np.int64)
            for _, rankings in self._rank(mixture):
                arguments = rankings, len(rankings), len(mixture.centers), COUNTER_COPIES, counts
                self._launch("mixtures.cu:count_owners", len(rankings), *arguments)
            return counts.get().sum(axis=0)

    def anchor_weights(self, anchors: Anchors) -> tuple[ndarray, ndarray]:
        with using(self._place.gpu):
            chunks = weighed_chunks(self.rows, self.shape[0], anchors)
            return concatenating((nearest.get(), weights.get()) for nearest, weights in chunks)

    def anchor_votes(
        self, anchors: Anchors, cluster: ndarray, depth: ndarray
    ) -> tuple[ndarray, ndarray]:
        with using(self._place.gpu):
            chunks = weighed_chunks(self.rows, self.shape[0], anchors)
            votes = (vote(*chunk, cluster, depth, self.shape[1]) for chunk in chunks)
            return concatenating((labels.get(), membership.get()) for labels, membership in votes)

    def project(self, mixture: Components, directions: ndarray) -> CudaProjection:
        n_rows, width = self.shape[0], directions.shape[1]
        with using(self._place.gpu):
            owner, _ = self._owners(mixture, NULL)
            coordinates = cupy.empty((n_rows, width), np.float32)
            inputs = self.rows, n_rows, owner, upload(mixture.centers), upload(directions), width
            self._launch("projection.cu:project", coordinates.size, *inputs, coordinates)
        return CudaProjection(owner, coordinates, len(mixture.centers), self.shape[1])

    def _rank(self, mixture: Components, falloff: Any = NULL) -> Iterator[tuple[slice, Any]]:
        """Each chunk of rows with its rankings, which last until the next chunk."""
        centers = upload(nan_padded(mixture.centers, RANK_TILE))
        terms = upload(nan_padded(np.column_stack([mixture.offset, mixture.rate]), RANK_TILE))
        components = centers, terms, len(mixture.centers), np.float32(mixture.noise_nll), falloff
        rankings = cupy.empty((min(CHUNK_ROWS, self.shape[0]), RANKING_BYTES), np.uint8)
        for start in range(0, self.shape[0], CHUNK_ROWS):
            n_rows = min(CHUNK_ROWS, self.shape[0] - start)
            threads = round_up(n_rows, ROW_PADDING) // 2
            self._launch(
                "mixtures.cu:rank", threads, self.rows[start:], n_rows, *components, rankings
            )
            yield slice(start, start + n_rows), rankings[:n_rows]

    def _owners(self, mixture: Components, cluster: Any) -> tuple[Any, Any]:
        owner, value = cupy.empty(self.shape[0], np.int32), cupy.empty(self.shape[0], np.float32)
        for chunk, rankings in self._rank(mixture):
            arguments = rankings, len(rankings), cluster, owner[chunk], value[chunk]
            self._launch("mixtures.cu:write_owners", len(rankings), *arguments)
        return owner, value

    def _add_moments(self, chunk: slice, rankings: Any, partial: Any) -> None:
        slabs, size, width = partial.shape
        arguments = self.rows[chunk], len(rankings), rankings, size - 1, slabs, partial
        self._launch("mixtures.cu:add_moments", slabs * width, *arguments)

    def _launch(self, kernel: str, threads: int, *arguments: Any) -> None:
        launch(kernel, self.shape[1], threads, *arguments)
