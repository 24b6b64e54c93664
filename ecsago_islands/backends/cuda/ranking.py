"""Each row's likeliest centres, which every pass with a value for each row begins with.

The answer is that of float32. Where it pays, the tensor cores first narrow the centres down to a
shortlist, and only the rows that they leave in doubt meet all centres in float32.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ...utils.threads import lent_pool
from ..loading import copy_rows
from ..passes import NEAREST_ANCHORS, TOP_K, Components
from .runtime import NULL, WARP, launch, round_up, staged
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
    step = max(CHUNK_LISTS // centers.sets, 1)
    shape = min(step, len(rows)), centers.sets * PLACES
    names, nlls = cupy.empty(shape, np.int32), cupy.empty(shape, np.float32)
    shortlists = Shortlists(centers, wanted) if _shortlists_pay(rows, centers) else None
    for start in range(0, len(rows), step):
        chunk = rows[start : start + step]
        found = names[: len(chunk)], nlls[: len(chunk)]
        doubtful = shortlists.settle(chunk, *found) if shortlists else [None] * centers.sets
        for index, listed in enumerate(doubtful):
            _rank_in_float32(chunk, listed, centers, index, *found)
        yield slice(start, start + len(chunk)), *found


class Shortlists:
    """The centres in float16, ready to settle rows."""

    def __init__(self, centers: Centers, wanted: Wanted) -> None:
        self.centers, self.wanted = centers, wanted
        self.greatest = find_greatest("shortlist.cu", centers.points)
        self.halves = empty_halves(*centers.points.shape)
        self._round(centers.points, False, self.halves, centers.terms[:, 3], 4)

    def settle(self, rows: Any, names: Any, nlls: Any) -> list[Any]:
        """Fill in the rows' places, and return for each set the rows whose places are in doubt."""
        centers, wanted, tiles = self.centers, self.wanted, self.centers.padded // TILE
        busy = BUSY_WARPS * WARP // (round_up(len(rows), TILE) * centers.sets)
        least = max(LEAST_SPLITS, min(AIMED_SPLITS, tiles // AIMED_SPLIT_TILES))
        splits, split_tiles = _divide(tiles, max(least, busy, -(-tiles // MOST_SPLIT_TILES)))
        parts, layout = centers.sets * splits, (centers.sets, tiles, splits, split_tiles)
        row_bytes = 2 * round_up(centers.columns, CHUNK_COLUMNS) + 4 + 4 * parts * STREAMS * DEPTH
        step = round_up(_divide(len(rows), -(-len(rows) * row_bytes // SHORTLIST_BYTES))[1], TILE)

        halves, floors = empty_halves(step, centers.columns), cupy.empty(step, np.float32)
        keys = cupy.empty((step, parts, STREAMS, DEPTH), np.int32)
        doubts = cupy.zeros(centers.sets, np.int32)
        doubtful = cupy.empty((centers.sets, len(rows)), np.int32)
        rule = centers.least_offset, wanted.sure, wanted.places, np.float32(wanted.noise_nll)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            self._round(some, True, halves, floors, 1)
            rounded = halves, floors, self.halves, centers.terms, self.greatest
            self._launch("shortlist", round_up(len(some), TILE) * parts, *rounded, *layout, keys)
            exact = some, len(some), centers.points, centers.terms
            results = start, names, nlls, len(rows), doubts, doubtful
            threads = len(some) * centers.sets * STREAMS
            self._launch("settle", threads, *exact, *layout, keys, *rule, *results)
        return [doubtful[index, :count] for index, count in enumerate(doubts.get().tolist())]

    def _round(self, points: Any, are_rows: bool, *results: Any) -> None:
        inputs = points, len(points), self.greatest, int(are_rows)
        self._launch("round_points", rounding_threads(len(points)), *inputs, *results)

    def _launch(self, name: str, threads: int, *arguments: Any) -> None:
        launch(f"shortlist.cu:{name}", self.centers.columns, threads, *arguments)


def _shortlists_pay(rows: Any, centers: Centers) -> bool:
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
