"""Each row's likeliest centres, which every pass with a value for each row begins with.

The answer is that of float32. Where it pays, the tensor cores first narrow the centres down to a
shortlist, and only the rows that they leave in doubt meet all centres in float32.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ...utils.threads import lent_pool
from ..loading import copy_rows
from ..passes import NEAREST_ANCHORS, TOP_K, Components
from .runtime import NULL, WARP, launch, round_up, staged, upload
from .tiles import (
    CHUNK_COLUMNS,
    TILE,
    empty_halves,
    find_greatest,
    has_tensor_cores,
    rounding_threads,
)

PLACES = max(TOP_K, NEAREST_ANCHORS)  # these follow places.cuh, ranking.cu and shortlist.cu
RANK_TILE, RANK_ROWS = 32, 64
STREAMS, DEPTH, MOST_SPLIT_TILES = 8, 4, 32

CHUNK_LISTS = 1 << 21  # of a row and a set, whose places are held at once
SHORTLIST_BYTES = 1 << 28  # of rounded rows and their keys, held at once
BUSY_WARPS = 2048  # fewer leave a large GPU idle, so the centres are split among more
# More streams leave fewer rows in doubt, and blocks share their rows in the cache.
LEAST_SPLITS, AIMED_SPLITS, AIMED_SPLIT_TILES = 4, 8, 4
LEAST_CENTERS = 65  # in a set; with fewer, a shortlist saves less than it costs
LEAST_PRODUCTS = 1 << 31  # of rows, centres and columns; fewer take no longer than the launches


@dataclass(frozen=True)
class Wanted:
    """Which places must be right: the first `sure`, and those of the first `places` that are not
    NEGLIGIBLE beside the best or the noise. The others may hold worse centres, or none.
    """

    sure: int
    places: int
    noise_nll: float = np.inf


class Centers:
    """Sets of centres on the device, each padded with NaN to the same number of tiles."""

    def __init__(self, mixture: Components, threads: int, starts: ndarray | None = None) -> None:
        count, self.columns = mixture.centers.shape
        bounds = [(0, count)] if starts is None else list(pairwise(starts.tolist()))
        self.sizes = [last - first for first, last in bounds]
        self.sets, self.padded = len(bounds), round_up(max(self.sizes), TILE)
        offset, rate = mixture.offset.astype(np.float32), mixture.rate
        self.least_offset = offset.min()
        given = np.column_stack([offset, rate, offset - self.least_offset, np.zeros(count)])

        slots = self.sets * self.padded
        both = cupy.empty(slots * (4 + self.columns), np.float32)
        with staged(both) as host, lent_pool(threads) as pool:
            for part, values in ((host[: 4 * slots], given), (host[4 * slots :], mixture.centers)):
                sets = part.reshape(self.sets, self.padded, -1)
                for one, (first, last) in zip(sets, bounds, strict=True):
                    copy_rows(values, first, one[: last - first], pool)
                    one[last - first :] = np.nan
        self.terms = both[: 4 * slots].reshape(slots, 4)
        self.points = both[4 * slots :].reshape(slots, self.columns)


def ranked_chunks(rows: Any, centers: Centers, wanted: Wanted) -> Iterator[tuple[slice, Any, Any]]:
    """One chunk of the rows after another, with the names (within their set) and the nlls of its
    likeliest centres, both of shape (rows, sets * PLACES). Those last until the next chunk.
    """
    shortlists = Shortlists(centers, wanted) if shortlists_pay(rows, centers) else None
    for chunk, names, nlls in empty_chunks(len(rows), centers.sets):
        some = rows[chunk]
        doubtful = shortlists.settle(some, names, nlls) if shortlists else [None] * centers.sets
        for index, listed in enumerate(doubtful):
            _rank_in_float32(some, listed, centers, index, names, nlls)
        yield chunk, names, nlls


def empty_chunks(rows: int, sets: int) -> Iterator[tuple[slice, Any, Any]]:
    step = max(CHUNK_LISTS // sets, 1)
    shape = min(step, rows), sets * PLACES
    names, nlls = cupy.empty(shape, np.int32), cupy.empty(shape, np.float32)
    for start in range(0, rows, step):
        count = min(step, rows - start)
        yield slice(start, start + count), names[:count], nlls[:count]


@dataclass(frozen=True)
class Meeting:
    """Some rows, and the tiles of rounded centres that they meet, as shortlist.cu takes them."""

    first_row: int
    count: int
    halves: Any
    terms: Any
    starts: Any
    order: Any = NULL  # these three are for routed rows
    listed: Any = NULL
    cells: Any = NULL


class Shortlists:
    """Settles rows by the centres in float16."""

    def __init__(self, centers: Centers, wanted: Wanted) -> None:
        self.centers, self.wanted = centers, wanted
        self.greatest = find_greatest("shortlist.cu", centers.points)

    def settle(self, rows: Any, names: Any, nlls: Any) -> list[Any]:
        """Fill in the rows' places, and return for each set the rows whose places are in doubt."""
        centers, tiles = self.centers, self.centers.padded // TILE
        busy = BUSY_WARPS * WARP // (round_up(len(rows), TILE) * centers.sets)
        least = max(LEAST_SPLITS, min(AIMED_SPLITS, tiles // AIMED_SPLIT_TILES))
        splits = _divide(tiles, max(least, busy, -(-tiles // MOST_SPLIT_TILES)))[0]
        batches = -(-len(rows) * self.row_bytes(splits) // SHORTLIST_BYTES)
        step = round_up(_divide(len(rows), batches)[1], TILE)
        meetings = (
            Meeting(start, min(step, len(rows) - start), *self._all_centers)
            for start in range(0, len(rows), step)
        )
        return self.settle_meetings(rows, meetings, splits, names, nlls)

    def settle_meetings(
        self, rows: Any, meetings: Iterable[Meeting], splits: int, *found: Any
    ) -> list[Any]:
        centers, wanted, sets = self.centers, self.wanted, self.centers.sets
        doubts, doubtful = cupy.zeros(sets, np.int32), cupy.empty((sets, len(rows)), np.int32)
        rule = centers.least_offset, wanted.sure, wanted.places, np.float32(wanted.noise_nll)
        for one in meetings:
            floors = cupy.empty(padded := round_up(one.count, TILE), np.float32)
            halves = self.rounded(rows[one.first_row :], one.count, one.order, floors)
            keys = cupy.empty((padded, sets * splits, STREAMS, DEPTH), np.int32)
            layout = one.starts, one.cells, sets, splits, keys
            inputs = halves, floors, one.halves, one.terms, self.greatest
            self._launch("shortlist", padded * sets * splits, *inputs, *layout)
            own = rows, one.first_row, one.count, one.order
            exact = centers.points, centers.terms, centers.padded, one.listed
            results = *found, len(rows), doubts, doubtful
            self._launch(
                "settle", one.count * sets * STREAMS, *own, *exact, *layout, *rule, *results
            )
            del halves, keys, layout, inputs, one  # so that the next reuses their memory
        return [doubtful[index, :count] for index, count in enumerate(doubts.get().tolist())]

    def row_bytes(self, splits: int) -> int:
        keys = self.centers.sets * splits * STREAMS * DEPTH
        return 2 * round_up(self.centers.columns, CHUNK_COLUMNS) + 4 + 4 * keys

    def rounded(self, points: Any, count: int, listed: Any, floors: Any) -> Any:
        """Also fills in the `floors` of rows, or those among the terms of centres."""
        halves, are_rows = empty_halves(count, self.centers.columns), floors.ndim == 1
        inputs = points, count, listed, self.greatest, int(are_rows)
        target = (floors, 1) if are_rows else (floors[:, 3], 4)
        self._launch("round_points", rounding_threads(count), *inputs, halves, *target)
        return halves

    @cached_property
    def _all_centers(self) -> tuple[Any, Any, Any]:
        centers = self.centers
        halves = self.rounded(centers.points, len(centers.points), NULL, centers.terms)
        starts = np.arange(centers.sets + 1) * (centers.padded // TILE)
        return halves, centers.terms, upload(starts, np.int32)

    def _launch(self, name: str, threads: int, *arguments: Any) -> None:
        launch(f"shortlist.cu:{name}", self.centers.columns, threads, *arguments)


def shortlists_pay(rows: Any, centers: Centers) -> bool:
    large = max(centers.sizes) >= LEAST_CENTERS and rows.size * sum(centers.sizes) >= LEAST_PRODUCTS
    return large and has_tensor_cores(rows)


def _rank_in_float32(rows: Any, listed: Any, centers: Centers, index: int, *found: Any) -> None:
    """Rank the set `index` for the `listed` rows, or for all if that is None."""
    count = len(rows if listed is None else listed)
    if not count:
        return
    warps, size, first = -(-count // RANK_ROWS), centers.sizes[index], index * centers.padded
    splits, split_tiles = _divide(-(-size // RANK_TILE), max(BUSY_WARPS // warps, 1))
    inputs = rows, centers.points[first:], centers.terms[first:], size, split_tiles * RANK_TILE
    lists = NULL if listed is None else listed, count, splits, centers.sets, index
    partial = found if splits == 1 else tuple(cupy.empty((2, splits, count, PLACES), np.int32))
    launch("ranking.cu:rank", centers.columns, warps * splits * WARP, *inputs, *lists, *partial)
    if splits > 1:
        launch("ranking.cu:join_splits", centers.columns, count, *partial, *lists, *found)


def _divide(count: int, parts: int) -> tuple[int, int]:
    """The number and the length of at most `parts` equal parts, none of them empty."""
    length = -(-count // parts)
    return -(-count // length), length
