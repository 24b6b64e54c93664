"""The fitness passes. Each ball goes to the tensor cores if it can, and else to float32."""

import logging
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..protocol import RUNGS, BallSums
from . import tensor
from .exact import ExactBatch, exact_batch
from .source import TICKS

log = logging.getLogger(__name__)

MOST_BALLS = 4096  # in one launch
LEAST_TENSOR_VALUES = 1 << 20  # on fewer, a float32 pass is as quick as its launch

Batch = ExactBatch | tensor.TensorBatch


class CudaBalls:
    def __init__(self, rows: Any, n_rows: int) -> None:
        self.rows, self.n_rows = rows, n_rows

    def sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        found = self._run(lambda batch: batch.sums().T, centers, radii2, np.empty((len(radii2), 2)))
        return BallSums(found[:, 0].astype(np.int64), found[:, 1])

    def ladders(self, centers: ndarray, tops: ndarray) -> ndarray:
        def launch(batch: Batch) -> Any:
            batch.ladders(counts := cupy.zeros((batch.padded, RUNGS), np.int64))
            return counts

        return self._run(launch, centers, tops, np.empty((len(tops), RUNGS), np.int64))

    def pulls(self, centers: ndarray, radii2: ndarray) -> ndarray:
        width = centers.shape[1] + 1

        def launch(batch: Batch) -> Any:
            batch.pulls(sums := cupy.zeros((batch.padded, width), np.int64))
            return sums

        sums = self._run(launch, centers, radii2, np.empty((len(radii2), width)))
        sums[:, :-1] *= np.sqrt(np.maximum(radii2, 1e-37))[:, None] / TICKS
        return sums

    def batches(self, centers: ndarray, radii2: ndarray) -> Iterator[tuple[ndarray, Batch]]:
        """The balls on the device, in batches, each with its balls' indices."""
        rounded, quick = self._rounded, np.zeros(len(centers), bool)
        if rounded:
            quick = rounded.can_measure(centers, radii2)
            for part in _parts(quick):
                yield part, rounded.batch(centers[part], radii2[part])
        for part in _parts(~quick):
            yield part, exact_batch(self.rows, self.n_rows, centers[part], radii2[part])

    def _run(
        self, launch: Callable[[Batch], Any], centers: ndarray, radii2: ndarray, out: ndarray
    ) -> ndarray:
        launched = [(part, launch(batch)) for part, batch in self.batches(centers, radii2)]
        for part, result in launched:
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


def _parts(chosen: ndarray) -> Iterator[ndarray]:
    indices = np.flatnonzero(chosen)
    return (indices[start : start + MOST_BALLS] for start in range(0, len(indices), MOST_BALLS))
