"""The fitness passes. A ball is scored on the tensor cores if float16 will do, else in float32."""

import logging
from collections.abc import Callable
from functools import cached_property, partial
from itertools import cycle
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..passes import RADIAL_BINS, BallSums
from . import tensor
from .exact import ExactBatch, exact_batch
from .runtime import forked_streams, round_up
from .source import FIXED_POINT

log = logging.getLogger(__name__)

MOST_BALLS = 4096  # being scored at a time, on all streams together
BATCH_GRAIN = 512  # balls; smaller batches lose more in launches than they overlap
LEAST_PAIRS = 1 << 26  # of a row and a ball; a batch of fewer ends before the next is launched
LEAST_TENSOR_VALUES = 1 << 20  # on fewer, a float32 pass is as quick as its launch

Batch = ExactBatch | tensor.TensorBatch
Upload = Callable[[ndarray, ndarray], Batch]


class CudaBalls:
    def __init__(self, rows: Any, n_rows: int, streams: int) -> None:
        self.rows, self.n_rows, self.streams = rows, n_rows, streams

    def sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        found = self._run(lambda batch: batch.sums().T, centers, radii2, np.empty((len(radii2), 2)))
        return BallSums(found[:, 0].astype(np.int64), found[:, 1])

    def histograms(self, centers: ndarray, outer2: ndarray) -> ndarray:
        def launch(batch: Batch) -> Any:
            batch.histograms(counts := cupy.zeros((batch.padded, RADIAL_BINS), np.int64))
            return counts

        return self._run(launch, centers, outer2, np.empty((len(outer2), RADIAL_BINS), np.int64))

    def mean_shift(self, centers: ndarray, radii2: ndarray) -> ndarray:
        width = centers.shape[1] + 1

        def launch(batch: Batch) -> Any:
            batch.mean_shift(sums := cupy.zeros((batch.padded, width), np.int64))
            return sums

        sums = self._run(launch, centers, radii2, np.empty((len(radii2), width)))
        sums[:, :-1] *= np.sqrt(np.maximum(radii2, 1e-37))[:, None] / FIXED_POINT
        return sums

    def batches(self, centers: ndarray, radii2: ndarray) -> list[tuple[ndarray, Upload]]:
        """Each batch's indices, and what brings its balls to the device."""
        rounded, quick = self._rounded, np.zeros(len(centers), bool)
        kinds: list[tuple[ndarray, Upload]] = []
        if rounded:
            quick = rounded.can_measure(centers, radii2)
            kinds.append((np.flatnonzero(quick), rounded.batch))
        kinds.append((np.flatnonzero(~quick), partial(exact_batch, self.rows, self.n_rows)))
        share = max(-(-len(centers) // self.streams), LEAST_PAIRS // max(self.n_rows, 1), 1)
        size = round_up(min(share, MOST_BALLS // self.streams), BATCH_GRAIN)
        return [
            (indices[start : start + size], upload)
            for indices, upload in kinds
            for start in range(0, len(indices), size)
        ]

    def _run(
        self, launch: Callable[[Batch], Any], centers: ndarray, radii2: ndarray, out: ndarray
    ) -> ndarray:
        """The batches take the streams in turn, and all are in flight before any is waited for."""
        batches, launched = self.batches(centers, radii2), []
        with forked_streams(min(self.streams, len(batches))) as streams:
            for (part, upload), stream in zip(batches, cycle(streams)):
                stream.use()
                launched.append((part, launch(upload(centers[part], radii2[part])), stream))
            for part, result, stream in launched:
                stream.use()
                out[part] = result.get(order="A")[: len(part)]
        return out

    @cached_property
    def _rounded(self) -> tensor.RoundedRows | None:
        """Made on first use, as rows that are only labelled need no second copy."""
        rows = self.rows[: self.n_rows]
        suited = rows.shape[1] in tensor.COLUMNS and rows.size >= LEAST_TENSOR_VALUES
        if not suited or int(rows.device.compute_capability) < 80:
            return None
        try:
            return tensor.round_rows(rows)
        except cupy.cuda.memory.OutOfMemoryError:
            log.warning("the GPU has no room for a float16 copy of the rows, so scoring is slower")
            return None
