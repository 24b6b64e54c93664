"""Launching kernels, and bringing small arrays to them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from .compiling import compiled

WARP = 32
NULL = np.uint64(0)
PARTIAL_VALUES = 1 << 24  # float64 partial sums that a pass may hold


def launch(kernel: str, columns: int, threads: int, *arguments: Any, block: int = 128) -> None:
    """Run "file.cu:name" on at least `threads` threads. A Python int is passed as 64 bits."""
    arguments = tuple(np.int64(value) if type(value) is int else value for value in arguments)
    if threads:
        compiled(*kernel.split(":"), columns)((-(-threads // block),), (block,), arguments)


@cache
def _side_stream(gpu: int, number: int) -> Any:
    """Kept for good, since CuPy's pool holds freed memory for the stream that took it."""
    return cupy.cuda.Stream(non_blocking=True)


@contextmanager
def forked_streams(count: int) -> Iterator[list[Any]]:
    """The current stream and `count` - 1 others, which start after the work that it holds now.

    It is current again afterwards. CuPy's own `with stream` would forget one that was set by `use`.
    """
    current = cupy.cuda.get_current_stream()
    others = [_side_stream(cupy.cuda.runtime.getDevice(), number) for number in range(1, count)]
    if others:
        fork = current.record(cupy.cuda.Event(disable_timing=True))
        for stream in others:
            stream.wait_event(fork)
    try:
        yield [current, *others]
    finally:
        current.use()


def round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def upload(values: ndarray, dtype: type = np.float32) -> Any:
    array = cupy.empty(values.shape, dtype)
    array.set(np.ascontiguousarray(values, dtype))  # quicker than asarray, which stages a copy
    return array


def nan_padded(values: ndarray, multiple: int) -> ndarray:
    """`values` as float32, followed by NaN up to a multiple of the given length."""
    padded = np.empty((round_up(len(values), multiple), *values.shape[1:]), np.float32)
    padded[: len(values)], padded[len(values) :] = values, np.nan
    return padded


def slab_zeros(n_rows: int, *shape: int) -> Any:
    """Float64 zeros of `shape` for each slab, with as many slabs as bounded memory allows."""
    slabs = max(1, min(PARTIAL_VALUES // math.prod(shape), n_rows // 32, 1 << 14))
    return cupy.zeros((slabs, *shape))


def add_slabs(partial: Any) -> Any:
    """The sum over the first axis, in a fixed order."""
    total = cupy.empty(partial.shape[1:])
    arguments = partial, len(partial), total.size, total
    launch("sums.cu:add_slabs", 1, round_up(total.size, WARP) * WARP, *arguments, block=WARP * WARP)
    return total
