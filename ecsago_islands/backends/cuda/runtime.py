"""Launching kernels, and bringing small arrays to them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import cupy
import cupyx
import numpy as np
from numpy import ndarray

from .compiling import compiled

WARP = 32
NULL = np.uint64(0)
MOST_COPIES, COPIED_VALUES = 128, 1 << 19  # of a small sum, so that few atomics meet at one address
PINNED_BYTES = range(1 << 17, (1 << 28) + 1)  # less gains nothing, and the pool keeps what it pins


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

    Afterwards it waits for them, and is current again. CuPy's own `with stream` would forget one
    that was set by `use`.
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
        for stream in others:
            current.wait_event(stream.record(cupy.cuda.Event(disable_timing=True)))


def round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def _host_array(shape: tuple[int, ...], dtype: Any) -> ndarray:
    """An empty host array. It is pinned if that makes its transfer quicker."""
    pinned = math.prod(shape) * np.dtype(dtype).itemsize in PINNED_BYTES
    return (cupyx.empty_pinned if pinned else np.empty)(shape, dtype)


def upload(values: ndarray, dtype: type = np.float32) -> Any:
    array = cupy.empty(values.shape, dtype)
    array.set(np.ascontiguousarray(values, dtype))  # quicker than asarray, which stages a copy
    return array


@contextmanager
def staged(target: Any) -> Iterator[ndarray]:
    """A host array to fill, which is then copied to `target` on the device."""
    values = _host_array(target.shape, target.dtype)
    yield values
    target.set(values)
    if values.nbytes in PINNED_BYTES:  # the pool must not hand them out while they are being read
        cupy.cuda.get_current_stream().synchronize()


def download(array: Any) -> ndarray:
    """A large result keeps its pinned memory, which spares a copy into pages that are new."""
    return array.get(out=_host_array(array.shape, array.dtype))


def nan_padded(values: ndarray, multiple: int) -> ndarray:
    """`values` as float32, followed by NaN up to a multiple of the given length."""
    padded = np.empty((round_up(len(values), multiple), *values.shape[1:]), np.float32)
    padded[: len(values)], padded[len(values) :] = values, np.nan
    return padded


def step_zeros(n_rows: int, *shape: int) -> Any:
    """Copies of an exact sum of the given shape, for different blocks of rows to add to."""
    copies = max(1, min(COPIED_VALUES // math.prod(shape), n_rows // 1024, MOST_COPIES))
    return cupy.zeros((copies, *shape), np.int64)


def add_copies(steps: Any, units: Any = None) -> Any:
    """The float64 sum of the copies, times `units` as in sums.cu."""
    total = cupy.empty(steps.shape[1:])
    scales = (NULL, 0) if units is None else (units, units.shape[1])
    arguments = steps, len(steps), total.size, total.shape[-1], *scales, total
    launch("sums.cu:add_copies", 1, total.size, *arguments)
    return total


def add_slabs(partial: Any) -> Any:
    """The sum over the first axis, in a fixed order."""
    total = cupy.empty(partial.shape[1:])
    arguments = partial, len(partial), total.size, total
    launch("sums.cu:add_slabs", 1, round_up(total.size, WARP) * WARP, *arguments, block=WARP * WARP)
    return total
