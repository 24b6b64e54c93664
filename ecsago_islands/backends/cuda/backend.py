"""The passes on one GPU. Scratch memory does not grow as rows times centres."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ..combining import concatenating
from ..device import KEEPING_COLUMNS, PART_ROWS, ROW_GRAIN, Backend, Device, RowSource, Weighed
from ..passes import (
    TOP_K,
    Anchors,
    BallSums,
    Components,
    Cut,
    Descent,
    MixtureSums,
    Moments,
    Nearest,
    Overlaps,
)
from ..searches import Searches
from ..streamed import StreamedBackend
from .anchors import LatestAnchors, kept_chunks
from .balls import CudaBalls
from .descent import Weigh, place, tip_counts
from .devices import using
from .graph import group_means, summed_edges
from .loading import ROW_PADDING, load_rows
from .mixtures import Ranked, mixture_sums, nearest_moments, owners
from .projection import CudaProjection, project
from .ranking import Wanted
from .runtime import download, round_up, upload
from .searches import first_near


def cuda_opener(device: Device) -> Callable[[RowSource], "CudaBackend"]:
    """The backends that it opens share their anchors."""
    return partial(_open, device=device, anchors=LatestAnchors(device.threads))


def _open(rows: RowSource, device: Device, anchors: LatestAnchors) -> "CudaBackend":
    with using(device.gpu):
        return CudaBackend(load_rows(rows, device.threads), rows.shape[0], device, anchors)


class CudaBackend(Backend):
    def __init__(
        self, padded_rows: Any, n_rows: int, place: Device, anchors: LatestAnchors
    ) -> None:
        self.rows, self.shape = padded_rows, (n_rows, padded_rows.shape[1])
        self._place, self._anchors = place, anchors
        self.balls = CudaBalls(self.rows, n_rows, place.streams)
        self._kept: Weighed | None = None

    def take(self, indices: ndarray) -> ndarray:
        if not len(indices):
            return np.empty((0, self.shape[1]), np.float32)
        with using(self._place.gpu):
            return self.rows.take(upload(indices, np.int64), axis=0).get()

    def first_near(self, searches: Searches, radius2: float) -> ndarray:
        with using(self._place.gpu):
            return first_near(self.rows, searches, radius2)

    def with_rows(self, rows: ndarray) -> Backend:
        load, most = (
            partial(_open, device=self._place, anchors=self._anchors),
            self._place.held_rows,
        )
        if 0 < most < len(rows):  # two blocks are held at a time
            return StreamedBackend(rows, load, round_up(most // 2, ROW_GRAIN))
        return load(rows)

    def subset(self, indices: ndarray, threads: int) -> Backend:
        if 0 < self._place.held_rows < len(indices) or not len(indices):
            return super().subset(indices, threads)
        with using(self._place.gpu):
            padded = np.pad(indices, (0, -len(indices) % ROW_PADDING))
            rows = self.rows.take(upload(padded, np.int64), axis=0)
            rows[len(indices) :] = np.nan
            return CudaBackend(rows, len(indices), self._place, self._anchors)

    def stretch(self, start: int, stop: int) -> "CudaBackend":
        rows = self.rows[start : round_up(stop, ROW_PADDING)]
        part = CudaBackend(rows, stop - start, self._place, self._anchors)
        part.balls.whole = self.balls, start
        part._kept = self._kept and self._kept[start:stop]
        return part

    def parts(self) -> Iterator["CudaBackend"]:
        for start in range(0, self.shape[0], PART_ROWS):
            yield self.stretch(start, min(start + PART_ROWS, self.shape[0]))

    def close(self) -> None:
        del self.rows, self.balls, self._anchors, self._kept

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
            return _on_host(*owners(self._likeliest(mixture)))

    def nearest_moments(self, centers: ndarray, sigma2: ndarray) -> Moments:
        with using(self._place.gpu):
            return nearest_moments(self._likeliest(Nearest(centers)), sigma2)

    def mixture_sums(self, mixture: Components) -> MixtureSums:
        with using(self._place.gpu):
            return mixture_sums(self._responsible(mixture, sure=2))  # the overlaps count two

    def mixture_owners(self, mixture: Components, cluster: ndarray) -> tuple[ndarray, ndarray]:
        with using(self._place.gpu):
            return _on_host(*owners(self._responsible(mixture), upload(cluster, np.int32)))

    def anchor_weights(self, anchors: Anchors) -> tuple[ndarray, ...]:
        with using(self._place.gpu):
            chunks = self._anchors.of(anchors).weighed_chunks(self._unpadded)
            return concatenating(_on_host(nearest, weights) for _, nearest, weights, _ in chunks)

    def nearest_anchors(self, anchors: Anchors, places: int) -> tuple[ndarray, ...]:
        with using(self._place.gpu):
            return _on_host(*self._anchors.of(anchors).nearest(self._unpadded, places))

    def group_means(self, group: ndarray, count: int) -> ndarray:
        with using(self._place.gpu):
            return group_means(self.rows, group, count)

    def edges(self, overlaps: Overlaps, first: int, last: int) -> csr_array:
        with using(self._place.gpu):
            return summed_edges(overlaps, first, last)

    def tip_counts(self, descent: Descent) -> ndarray:
        with using(self._place.gpu):
            self._kept = None
            if (voters := descent.voters) and self.shape[1] >= KEEPING_COLUMNS:
                self._kept = self._anchors.of(voters.anchors).weighed(self._unpadded)
            return tip_counts(self._responsible(descent.components), descent, self._weigh(descent))

    def place(self, descent: Descent, cut: Cut) -> tuple[ndarray, ...]:
        with using(self._place.gpu):
            return place(self._responsible(descent.components), descent, cut, self._weigh(descent))

    def project(self, mixture: Components, directions: ndarray) -> CudaProjection:
        with using(self._place.gpu):
            return project(self._responsible(mixture), directions)

    def _weigh(self, descent: Descent) -> Weigh:
        if not (voters := descent.voters):
            return lambda _: ()
        if (kept := self._kept) and kept.is_for(voters.anchors):
            return lambda chunk: kept_chunks(kept[chunk])
        return lambda chunk: self._anchors.of(voters.anchors).weighed_chunks(self._unpadded[chunk])

    def _likeliest(self, mixture: Components) -> Ranked:
        """With no regard to the noise."""
        return Ranked(self._unpadded, mixture, Wanted(1, 1), self._place.threads)

    def _responsible(self, mixture: Components, sure: int = 1) -> Ranked:
        wanted = Wanted(sure, TOP_K, mixture.noise_nll)
        return Ranked(self._unpadded, mixture, wanted, self._place.threads)

    @property
    def _unpadded(self) -> Any:
        return self.rows[: self.shape[0]]


def _on_host(first: Any, second: Any) -> tuple[ndarray, ndarray]:
    return download(first), download(second)
