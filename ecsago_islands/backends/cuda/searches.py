"""Each query's first near member, a batch of groups at a time."""

from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..searches import Searches
from .runtime import WARP, launch, upload
from .tiles import TILE, empty_halves, has_tensor_cores, rounding_threads

BATCH_VALUES, BATCH_ENTRIES = 1 << 27, 1 << 22  # of the rows that a batch gathers
REDUCING_THREADS = 1 << 18


def first_near(rows: Any, searches: Searches, radius2: float) -> ndarray:
    found, done = cupy.empty(len(searches.queries), np.int32), 0
    for batch in searches.batches(min(max(BATCH_VALUES // rows.shape[1], TILE), BATCH_ENTRIES)):
        _search(rows, batch, np.float64(radius2), found[done : done + len(batch.queries)])
        done += len(batch.queries)
    return found.get()


def _search(rows: Any, batch: Searches, radius2: np.float64, found: Any) -> None:
    columns = rows.shape[1]
    members, queries = upload(batch.members, np.int64), upload(batch.queries, np.int64)
    spans = upload(_spans(batch.query_starts, batch.member_starts), np.int32)
    arguments = rows, queries, upload(batch.limits, np.int32), members, spans, radius2, found
    if not has_tensor_cores(rows):
        launch("near.cu:first_near", columns, len(spans) * TILE, *arguments)
        return

    def run(name: str, threads: int, *arguments: Any) -> None:
        launch(f"near_tiles.cu:{name}", columns, threads, *arguments)

    member_spans = upload(_spans(batch.member_starts, batch.member_starts), np.int32)
    greatest, gathered, rounded = cupy.zeros(1, np.float32), [], list[Any]()
    for entries, tiles in ((queries, spans), (members, member_spans)):
        gathered.append(points := cupy.empty((len(tiles) * TILE, columns), np.float32))
        run("gather", len(points) * WARP, rows, entries, members, tiles, points)
        run("greatest_magnitude", min(points.size, REDUCING_THREADS), points, points.size, greatest)
    for are_queries, points in zip((1, 0), gathered, strict=True):
        rounded += empty_halves(*points.shape), cupy.empty(len(points), np.float32)
        inputs = points, len(points), greatest, are_queries, radius2
        run("round_points", rounding_threads(len(points)), *inputs, *rounded[-2:])
    run("first_near", len(spans) * TILE, *arguments, *rounded)


def _spans(starts: ndarray, member_starts: ndarray) -> ndarray:
    """The tiles of the entries that `starts` divides, as near.cuh has them."""
    tiles, member_tiles = (-(-np.diff(ends) // TILE) for ends in (starts, member_starts))
    group = np.repeat(np.arange(len(tiles)), tiles)
    first = starts[group] + TILE * (np.arange(len(group)) - (np.cumsum(tiles) - tiles)[group])
    count = np.minimum(starts[group + 1] - first, TILE)
    member_tile = (np.cumsum(member_tiles) - member_tiles)[group]
    return np.column_stack([first, count, member_starts[group], member_tile])
