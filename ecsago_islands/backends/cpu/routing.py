"""Sorts the rows by cell, so that each piece of work meets one list of anchors."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy import ndarray

from ..passes import Anchors, as_float32
from .distances import PANEL

PIECE_VALUES, LEAST_PANELS = 1 << 18, 8  # of the rows that are gathered at once


@dataclass(frozen=True)
class Met:
    """The anchors that some rows meet."""

    centers: ndarray
    starts: ndarray  # of each set
    names: ndarray  # their numbers among all anchors

    @classmethod
    def everything(cls, anchors: Anchors) -> "Met":
        names = np.arange(len(anchors.centers), dtype=np.int32)
        return cls(as_float32(anchors.centers), anchors.starts.astype(np.intp), names)


Work = Callable[[ndarray, Met], tuple[ndarray, ...]]  # gives arrays with an entry for each row


def by_cell(
    rows: ndarray, cell: ndarray, anchors: Anchors, work: Work, pool: Executor | None
) -> tuple[ndarray, ...]:
    """The results of `work` for all rows, in their own order."""
    routing = anchors.routing
    assert routing
    order = np.argsort(cell.astype(np.min_scalar_type(len(routing.cells))), kind="stable")
    step = max(PIECE_VALUES // rows.shape[1] // PANEL, LEAST_PANELS) * PANEL
    ends = pairwise(np.append(0, np.cumsum(np.bincount(cell))).tolist())
    pieces = [
        order[at : min(at + step, end)] for start, end in ends for at in range(start, end, step)
    ]

    def one(piece: ndarray) -> tuple[ndarray, ...]:
        bounds = routing.bounds[cell[piece[0]]].astype(np.intp)
        names = routing.listed[bounds[0] : bounds[-1]]
        met = Met(anchors.centers.take(names, axis=0), bounds - bounds[0], names)
        return work(rows.take(piece, axis=0), met)

    whole: list[ndarray] = []
    for piece, found in zip(pieces, (pool.map if pool else map)(one, pieces), strict=True):
        whole = whole or [np.empty((len(rows), *a.shape[1:]), a.dtype) for a in found]
        for array, part in zip(whole, found, strict=True):
            array[piece] = part
    return tuple(whole)
