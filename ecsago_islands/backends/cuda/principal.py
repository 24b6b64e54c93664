"""Rows onto principal axes, on a GPU."""

from threading import Lock
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from .devices import using
from .runtime import launch, upload


class CudaProjector:
    """As `CpuProjector`. The result is on the GPU if the block is, and else on the host."""

    def __init__(self, mean: ndarray, factor: ndarray, axes: ndarray, gpu: int) -> None:
        self._gpu, self._lock = gpu, Lock()  # one block at a time bounds the memory
        with using(gpu):
            self._mean, self._factor = upload(mean, np.float64), upload(factor, np.float64)
            self._axes = upload(axes, np.float32)
            cupy.cuda.get_current_stream().synchronize()  # other threads have other streams

    def dense(self, block: Any) -> Any:
        on_host = isinstance(block, ndarray)
        with self._lock, using(self._gpu):
            rows = upload(block, block.dtype.type) if on_host else block
            rows = cupy.ascontiguousarray(rows, np.float64)
            out = self._launch("project_dense", len(rows), rows, *rows.shape, self._mean)
            return out.get() if on_host else out

    def sparse(self, block: Any, zero: ndarray) -> ndarray:
        with self._lock, using(self._gpu):
            places = upload(block.indices, np.int64), upload(block.indptr, np.int64)
            data, n_rows = upload(block.data, np.float64), int(block.shape[0])
            start = upload(zero, np.float64)
            return self._launch("project_sparse", n_rows, data, *places, n_rows, start).get()

    def _launch(self, name: str, n_rows: int, *arguments: Any) -> Any:
        width = self._axes.shape[1]
        out = cupy.empty((n_rows, width), np.float64)
        launch(
            f"principal.cu:{name}", 1, out.size, *arguments, self._factor, self._axes, width, out
        )
        return out
