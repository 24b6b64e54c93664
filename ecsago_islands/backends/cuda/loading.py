"""Brings rows to the GPU."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cupy
import cupyx
import numpy as np

from ...utils.errors import InputError
from ..device import RowSource
from ..loading import copy_rows
from .runtime import round_up

ROW_PADDING = 64  # follows the kernels' tiles
BUFFER_VALUES = 1 << 23


def adopt(array: Any) -> Any:
    """Any library's GPU array as CuPy's, with no copy, once all that writes to it is done."""
    array = cupy.asarray(array)
    array.device.synchronize()
    return array


def load_rows(rows: RowSource, threads: int) -> Any:
    """The rows on the current device, followed by NaN up to a multiple of ROW_PADDING."""
    n_rows, columns = rows.shape
    try:
        resident = cupy.empty((round_up(n_rows, ROW_PADDING), columns), np.float32)
    except cupy.cuda.memory.OutOfMemoryError:
        device = cupy.cuda.Device()
        raise InputError(
            f"{n_rows:,} rows by {columns:,} need {4e-9 * n_rows * columns:.1f} GB, but GPU "
            f"{device.id} has {1e-9 * device.mem_info[0]:.1f} GB free. "
            "Put fewer ranks on it, or use the cpu backend."
        ) from None
    resident[n_rows:] = np.nan

    step = max(1, min(n_rows, BUFFER_VALUES // columns))
    if not isinstance(rows, np.ndarray) and rows.on_gpu:
        for start in range(0, n_rows, step):
            rows.fill(start, resident[start : min(start + step, n_rows)])
        return resident

    # The threads fill one pinned buffer while the other is on its way.
    allocate = cupyx.empty_pinned if step < n_rows else np.empty
    buffers = [allocate((step, columns), np.float32) for _ in range(2)]
    # On a stream of its own, the copy overlaps another thread's passes. It first waits for those
    # that are under way, since they may still use the memory that the pool has just handed out.
    stream = cupy.cuda.Stream(non_blocking=True)
    stream.wait_event(cupy.cuda.get_current_stream().record())
    with ThreadPoolExecutor(threads) as pool:
        try:
            for turn, start in enumerate(range(0, n_rows, step)):
                block = copy_rows(rows, start, buffers[turn % 2][: n_rows - start], pool)
                stream.synchronize()
                resident[start : start + len(block)].set(block, stream)
        finally:
            stream.synchronize()
    return resident
