"""Brings rows to the GPU."""

from queue import SimpleQueue
from typing import Any

import cupy
import cupyx
import numpy as np
from numpy import ndarray

from ...utils.errors import InputError
from ...utils.threads import thread_map
from ..device import RowSource
from ..loading import copy_rows
from .devices import using
from .runtime import round_up

ROW_PADDING = 64  # follows the kernels' tiles
GPU_PIECE_VALUES = 1 << 23
LEAST_BUFFER_VALUES = 1 << 19
BUFFER_VALUES = 15 << 16  # 17 of these fit in a power of two, to which CuPy rounds pinned memory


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

    if not isinstance(rows, np.ndarray) and rows.on_gpu:
        step = max(1, GPU_PIECE_VALUES // columns)
        for start in range(0, n_rows, step):
            rows.fill(start, resident[start : min(start + step, n_rows)])
    elif n_rows:
        _upload(rows, resident, threads)
    return resident


def _upload(rows: RowSource, resident: Any, threads: int) -> None:
    """Each thread fills a pinned buffer and sends it."""
    n_rows, columns = rows.shape
    values = min(max(n_rows * columns // threads, LEAST_BUFFER_VALUES), BUFFER_VALUES)
    step = max(1, min(n_rows, values // columns))
    starts = range(0, n_rows, step)
    # On a stream of its own, the copy overlaps another thread's passes. It first waits for those
    # that are under way, since they may still use the memory that the pool has just handed out.
    stream = cupy.cuda.Stream(non_blocking=True)
    stream.wait_event(cupy.cuda.get_current_stream().record())

    def send(start: int) -> None:
        buffer = buffers.get()
        try:
            piece = copy_rows(rows, start, buffer[: n_rows - start], None)
            with using(resident.device.id):
                resident[start : start + len(piece)].set(piece, stream)
                stream.record().synchronize()
        finally:
            buffers.put(buffer)

    buffers: SimpleQueue[ndarray] = SimpleQueue()
    empty = cupyx.empty_pinned if starts[1:] else np.empty
    for one in empty((min(len(starts), threads + 1), step, columns), np.float32):
        buffers.put(one)
    thread_map(threads + 1, send, starts)
