"""Splits the rows into slabs, runs a kernel on each, and adds the slabs' sums."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import reduce
from threading import get_ident
from typing import TypeVar

import numpy as np
from numpy import ndarray

from .distances import PANEL

T = TypeVar("T")
Adder = Callable[[slice, ndarray], None]

AIMED_SLABS = 256
MOST_SLAB_ROWS = 1 << 15  # bounds the scratch memory of a thread
LEAST_SLAB_WORK = 1 << 16  # rows times (columns + 4): less does not repay a hand-over


class Slabs:
    """They depend on the data's shape alone, so the thread count cannot change a sum."""

    def __init__(self, rows: int, columns: int, pool: Executor | None) -> None:
        size = min(-(-rows // AIMED_SLABS), MOST_SLAB_ROWS)
        size = max(size, LEAST_SLAB_WORK // (columns + 4), 4 * PANEL)
        size += -size % (4 * PANEL)
        self.slabs = [slice(start, start + size) for start in range(0, rows, size)]
        self.pool = pool

    def map(self, work: Callable[[slice], T]) -> Iterable[T]:
        """The results in order. Few are started ahead, so that they cannot pile up."""
        if not self.pool or len(self.slabs) == 1:
            yield from map(work, self.slabs)
            return
        for start in range(0, len(self.slabs), AIMED_SLABS):
            yield from self.pool.map(work, self.slabs[start : start + AIMED_SLABS])

    def each(self, work: Callable[[slice], None]) -> None:
        list(self.map(work))

    def ordered_total(self, add: Adder, shape: tuple[int, ...]) -> ndarray:
        """Let each slab `add` to zeros of its own, and sum those in order."""

        def one(slab: slice) -> ndarray:
            add(slab, sums := np.zeros(shape))
            return sums

        return reduce(np.ndarray.__iadd__, self.map(one))

    def total(self, add: Adder, shape: tuple[int, ...], dtype: type = float) -> ndarray:
        """For sums that are exact in any order. Each thread has one array to `add` to."""
        by_thread: dict[int, ndarray] = defaultdict(lambda: np.zeros(shape, dtype))
        self.each(lambda slab: add(slab, by_thread[get_ident()]))
        return reduce(np.ndarray.__iadd__, by_thread.values())
