"""The passes on one GPU. Scratch memory is bounded, whatever the number of rows or centres."""

import math
from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ...errors import InputError
from ..protocol import Assignment, BallSums, Moments, as_float32
from .runtime import launch

# These follow the kernels' tiles.
WARP = 32
ROW_PADDING = 64
BALL_GROUP = 128
NEAREST_TILE = 32

MOST_SLABS = 2048
MOST_BALLS = 4096  # centres in one launch
CHUNK_ROWS = 1 << 22  # rows whose owners are held at once
MOMENT_VALUES = 1 << 22  # float64 partial sums of the MDE pass; they should fit the L2 cache


def _round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def _padded(values: ndarray, multiple: int) -> ndarray:
    """`values` as float32, followed by NaN up to a multiple of the given length."""
    padded = np.full((_round_up(len(values), multiple), *values.shape[1:]), np.nan, np.float32)
    padded[: len(values)] = values
    return padded


class CudaBackend:
    def __init__(self, rows: ndarray, gpu: int) -> None:
        self.shape = n_rows, columns = rows.shape[0], rows.shape[1]
        self._device = cupy.cuda.Device(gpu)
        with self._device:
            try:
                self.rows = cupy.empty((_round_up(n_rows, ROW_PADDING), columns), np.float32)
            except cupy.cuda.memory.OutOfMemoryError:
                raise InputError(
                    f"{n_rows:,} rows by {columns:,} need {4e-9 * rows.size:.1f} GB, but GPU {gpu} "
                    f"has {1e-9 * self._device.mem_info[0]:.1f} GB free. "
                    "Put fewer ranks on it, or use the cpu backend."
                ) from None
            self.rows[:n_rows].set(np.ascontiguousarray(rows, np.float32))
            self.rows[n_rows:] = np.nan

    def take(self, indices: ndarray) -> ndarray:
        with self._device:
            return self.rows[cupy.asarray(indices)].get()

    def ball_sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        parts = []
        with self._device:
            for start in range(0, len(centers), MOST_BALLS):
                batch = slice(start, start + MOST_BALLS)
                parts.append(self.launch_balls(*self.stage_balls(centers[batch], radii2[batch])))
            count, d2 = np.hstack([part.get() for part in parts])[:, : len(centers)]
        return BallSums(count.astype(np.int64), d2)

    def stage_balls(self, centers: ndarray, radii2: ndarray) -> tuple[Any, Any]:
        """Upload centres piece by piece, so that a warp reads neighbouring addresses."""
        padded = _padded(centers, BALL_GROUP)
        pieces = padded.reshape(len(padded), -1, math.gcd(self.shape[1], 4)).swapaxes(0, 1)
        return cupy.asarray(as_float32(pieces)), cupy.asarray(_padded(radii2, BALL_GROUP))

    def launch_balls(self, centers: Any, radii2: Any) -> Any:
        """Counts and sums of d² for staged centres, left on the device."""
        n_rows, padded = self.shape[0], len(radii2)
        slab_rows = _round_up(-(-n_rows // MOST_SLABS), 32)
        partial = cupy.empty((-(-n_rows // slab_rows), 2, padded))
        threads = len(partial) * padded // BALL_GROUP * WARP
        arguments = self.rows, n_rows, slab_rows, centers, radii2, padded, partial
        self._launch("balls.cu:ball_sums", threads, *arguments)
        return self._add_slabs(partial)

    def nearest_moments(self, centers: ndarray, sigma2: ndarray) -> Moments:
        n_centers, width = len(centers), self.shape[1] + 2
        slabs = max(1, min(MOMENT_VALUES // (n_centers * width), self.shape[0] // 32, 1 << 15))
        with self._device:
            partial = cupy.zeros((slabs, n_centers, width))
            for chunk, *owners in self._nearest(centers, sigma2):
                rows = self.rows[chunk]
                arguments = rows, len(rows), *owners, np.int32(n_centers), slabs, partial
                self._launch("sums.cu:add_moments", slabs * width, *arguments)
            return Moments(self._add_slabs(partial).get())

    def nearest(self, centers: ndarray, sigma2: ndarray) -> Assignment:
        result = Assignment(np.empty(self.shape[0], np.int32), np.empty(self.shape[0], np.float32))
        with self._device:
            for chunk, owner, weight, _ in self._nearest(centers, sigma2):
                owner.get(out=result.owner[chunk])
                weight.get(out=result.membership[chunk])
        return result

    def close(self) -> None:
        self.rows = None

    def _nearest(self, centers: ndarray, sigma2: ndarray) -> Iterator[tuple[slice, Any, Any, Any]]:
        """Each chunk of rows with its owners, weights and squared distances."""
        padded = cupy.asarray(_padded(centers, NEAREST_TILE))
        falloff = cupy.asarray(as_float32(-0.5 / sigma2))
        for start in range(0, self.shape[0], CHUNK_ROWS):
            n_rows = min(CHUNK_ROWS, self.shape[0] - start)
            owner, weight, d2 = (cupy.empty(n_rows, kind) for kind in ("i4", "f4", "f4"))
            inputs = self.rows[start:], n_rows, padded, falloff, np.int32(len(centers))
            threads = _round_up(n_rows, ROW_PADDING) // 2
            self._launch("nearest.cu:nearest", threads, *inputs, owner, weight, d2)
            yield slice(start, start + n_rows), owner, weight, d2

    def _add_slabs(self, partial: Any) -> Any:
        total = cupy.empty(partial.shape[1:])
        threads = _round_up(total.size, WARP) * WARP
        arguments = partial, len(partial), total.size, total
        self._launch("sums.cu:add_slabs", threads, *arguments, block=WARP * WARP)
        return total

    def _launch(self, kernel: str, threads: int, *arguments: Any, block: int = 128) -> None:
        launch(kernel, self.shape[1], threads, *arguments, block=block)
