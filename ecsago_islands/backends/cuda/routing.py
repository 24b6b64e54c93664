"""Ranks for each row the anchors that are listed for its cell.

Rows are sorted by cell, so that each tile of them meets one list on the tensor cores. As in
ranking.py, the answer is that of float32.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..passes import Anchors, Nearest
from . import ranking
from .ranking import Centers, Meeting, Shortlists, Wanted, empty_chunks, ranked_chunks
from .runtime import WARP, launch, upload
from .tiles import TILE

LEAST_SPLITS = 2  # lists are short, and more would mostly be empty


class CellLists:
    """A `Routing` on the device. Each list of a cell and set also has whole tiles to itself."""

    def __init__(self, anchors: Anchors, centers: Centers, threads: int) -> None:
        routing = anchors.routing
        assert routing
        self.centers, self.cells = centers, Centers(Nearest(routing.cells, routing.bias), threads)
        self.count = len(routing.cells)
        own_set = np.repeat(np.arange(anchors.sets), np.diff(anchors.starts))
        places = np.arange(len(own_set)) - anchors.starts[own_set] + own_set * centers.padded
        listed = places.take(routing.listed)
        self.bounds, self.listed = upload(routing.bounds, np.int32), upload(listed, np.int32)

        tiles = -(-np.diff(routing.bounds).ravel() // TILE)
        self.starts = np.append(0, np.cumsum(tiles))
        self.splits = max(LEAST_SPLITS, -(-int(tiles.max()) // ranking.MOST_SPLIT_TILES))
        slots, own_list = int(self.starts[-1]) * TILE, np.repeat(np.arange(len(tiles)), tiles)
        self.tiled, self.terms = cupy.empty(slots, np.int32), cupy.empty((slots, 4), np.float32)
        layout = slots, TILE, upload(own_list, np.int32), upload(self.starts, np.int32)
        lists = self.bounds, anchors.sets, self.listed, self.tiled, self.terms
        launch("routing.cu:fill_tiles", centers.columns, slots, *layout, *lists)

    def ranked_chunks(self, rows: Any, wanted: Wanted) -> Iterator[tuple[slice, Any, Any]]:
        """As in ranking.py."""
        centers, columns = self.centers, rows.shape[1]
        shortlists = Shortlists(centers, wanted) if ranking.shortlists_pay(rows, centers) else None
        for chunk, *found in empty_chunks(len(rows), centers.sets):
            [(_, cell, _)] = ranked_chunks(some := rows[chunk], self.cells, Wanted(1, 1))
            order, tiles = self._sorted(cell)
            doubtful, lanes = [order] * centers.sets, WARP if shortlists else 1
            if shortlists:
                meetings = self._meetings(shortlists, order, tiles)
                doubtful = shortlists.settle_meetings(some, meetings, self.splits, *found)
            lists = cell, self.bounds, self.listed, centers.points, centers.padded, centers.sets
            for index, chosen in enumerate(doubtful):
                arguments = some, chosen, len(chosen), lanes, *lists, index, *found
                launch("routing.cu:rank_listed", columns, len(chosen) * lanes, *arguments)
            yield chunk, found[0], found[1]

    def _sorted(self, cell: Any) -> tuple[Any, ndarray]:
        """The rows by cell, each cell's padded with -1 to whole tiles. Also each one's tiles."""
        rows, columns = len(cell), self.centers.columns
        counts, turn = cupy.zeros(self.count, np.int32), cupy.empty(rows, np.int32)
        launch("routing.cu:count_cells", columns, rows, cell, rows, counts, turn)
        tiles = -(-counts.get() // TILE)
        order = cupy.full(int(tiles.sum()) * TILE, -1, np.int32)
        starts = upload((np.cumsum(tiles) - tiles) * TILE, np.int32)
        launch("routing.cu:order_rows", columns, rows, cell, rows, starts, turn, order)
        return order, tiles

    def _meetings(self, shortlists: Shortlists, order: Any, tiles: ndarray) -> Iterator[Meeting]:
        """Batches of the sorted rows. Each has the lists of its own cells rounded."""
        sets, cell = self.centers.sets, np.repeat(np.arange(self.count), tiles)
        held = np.arange(len(cell)) * shortlists.row_bytes(self.splits)
        held += self.starts[cell * sets] * shortlists.row_bytes(0)
        firsts = np.unique(held * TILE // ranking.SHORTLIST_BYTES, return_index=True)[1]
        for first, last in pairwise([*firsts.tolist(), len(cell)]):
            starts = self.starts[cell[first] * sets : (cell[last - 1] + 1) * sets + 1]
            slots = slice(starts[0] * TILE, starts[-1] * TILE)
            listed, terms = self.tiled[slots], self.terms[slots]
            tables = upload(np.append(starts - starts[0], cell[first:last] - cell[first]), np.int32)
            yield Meeting(
                first_row=0,
                count=(last - first) * TILE,
                halves=shortlists.rounded(self.centers.points, len(listed), listed, terms),
                terms=terms,
                starts=tables,
                order=order[first * TILE :],
                listed=listed,
                cells=tables[len(starts) :],
            )
