"""The fitness passes. A ball is scored on the tensor cores if float16 will do, else in float32."""

import logging
from collections.abc import Callable
from functools import cached_property, partial
from itertools import cycle, pairwise
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..passes import RADIAL_BINS, STEPS, BallSums, as_float32, unit_lengths
from . import tensor
from .batch import Batch
from .exact import exact_batch
from .runtime import add_copies, download, forked_streams, round_up, upload
from .tiles import has_tensor_cores

log = logging.getLogger(__name__)

MOST_BALLS = 4096  # being scored at a time, on all streams together
BATCH_GRAIN = 512  # balls; smaller batches lose more in launches than they overlap
LEAST_PAIRS = 1 << 26  # of a row and a ball; a batch of fewer ends before the next is launched
LEAST_TENSOR_VALUES = 1 << 20  # on fewer, a float32 pass is as quick as its launch

Upload = Callable[[ndarray, ndarray], Batch]


class CudaBalls:
    def __init__(self, rows: Any, n_rows: int, streams: int) -> None:
        self.rows, self.n_rows, self.streams = rows, n_rows, streams
        # The balls of which these rows are a stretch, and its start. A stretch rounds as they do.
        self.whole: tuple[CudaBalls, int] | None = None

    def sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        def launch(batch: Batch, out: Any) -> None:
            out[...] = batch.sums().T[: len(out)]

        found = self._run(launch, centers, radii2, cupy.empty((len(radii2), 2))).get()
        return BallSums(found[:, 0].astype(np.int64), found[:, 1])

    def histograms(self, centers: ndarray, outer2: ndarray) -> ndarray:
        counts = cupy.zeros((len(outer2), RADIAL_BINS), np.int64)
        return download(self._run(Batch.histograms, centers, outer2, counts))

    def mean_shift(self, centers: ndarray, radii2: ndarray) -> ndarray:
        one_step = np.column_stack([unit_lengths(as_float32(radii2)) / STEPS, np.ones(len(radii2))])
        units = upload(one_step, np.float64)
        steps = cupy.zeros((len(radii2), centers.shape[1] + 1), np.int64)
        steps = self._run(lambda batch, out: batch.mean_shift(out), centers, radii2, steps)
        return download(add_copies(steps[None], units))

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
            (indices[start : start + size], send)
            for indices, send in kinds
            for start in range(0, len(indices), size)
        ]

    def _run(
        self, launch: Callable[[Batch, Any], None], centers: ndarray, radii2: ndarray, out: Any
    ) -> Any:
        """The batches take the streams in turn, and each fills the next stretch of `out`. Returns
        that in the order of the balls.
        """
        batches, done = self.batches(centers, radii2), 0
        with forked_streams(min(self.streams, len(batches))) as streams:
            for (part, send), stream in zip(batches, cycle(streams)):
                stream.use()
                launch(send(centers[part], radii2[part]), out[done : done + len(part)])
                done += len(part)
        if all(before[-1] < after[0] for (before, _), (after, _) in pairwise(batches)):
            return out
        order = np.argsort(np.concatenate([part for part, _ in batches]), kind="stable")
        return out.take(upload(order, np.int64), axis=0)

    @cached_property
    def _rounded(self) -> tensor.RoundedRows | None:
        """Made on first use, as rows that are only labelled need no second copy."""
        if self.whole:
            whole, start = self.whole
            return whole._rounded and whole._rounded.stretch(start, start + self.n_rows)
        rows = self.rows[: self.n_rows]
        if rows.size < LEAST_TENSOR_VALUES or not has_tensor_cores(rows):
            return None
        try:
            return tensor.round_rows(rows)
        except cupy.cuda.memory.OutOfMemoryError:
            log.warning("the GPU has no room for a float16 copy of the rows, so scoring is slower")
            return None
