"""Copies rows from their source on several threads."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..utils.threads import lent_pool
from .device import RowSource

PIECE_VALUES = 1 << 20  # with less, many threads would mostly wait for the GIL


@dataclass(frozen=True)
class RowRange:
    """Some consecutive rows, as a source of their own."""

    rows: RowSource
    first: int
    count: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.count, self.rows.shape[1]

    @property
    def on_gpu(self) -> bool:
        return not isinstance(self.rows, ndarray) and self.rows.on_gpu

    def fill(self, start: int, out: ndarray) -> None:
        copy_rows(self.rows, self.first + start, out, None)


def stacked(parts: Sequence[ndarray], threads: int) -> ndarray:
    """As `concatenate`. Most of its time goes to touching fresh pages, which threads can share."""
    ends = np.cumsum([len(part) for part in parts])
    whole = np.empty((ends[-1], parts[0].shape[1]), np.float32)
    with lent_pool(threads) as pool:
        for part, end in zip(parts, ends, strict=True):
            copy_rows(part, 0, whole[end - len(part) : end], pool)
    return whole


def copy_rows(rows: RowSource, start: int, out: ndarray, pool: Executor | None) -> ndarray:
    """Fill `out` with the rows from `start` on, and return it."""
    step = max(1, PIECE_VALUES // out.shape[1])

    def copy(offset: int) -> None:
        piece, first = out[offset : offset + step], start + offset
        if isinstance(rows, ndarray):
            piece[:] = rows[first : first + len(piece)]
        else:
            rows.fill(first, piece)

    offsets = range(0, len(out), step)
    list((pool.map if pool and len(offsets) > 1 else map)(copy, offsets))
    return out
