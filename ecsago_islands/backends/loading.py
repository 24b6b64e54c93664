"""Copies rows from their source on several threads."""

from concurrent.futures import Executor
from dataclasses import dataclass

from numpy import ndarray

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
