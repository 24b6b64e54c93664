"""Near-duplicate rows. As in SemDeDup (Abbas and others, 2023), only rows of one small cell are
compared. But each row lies in two cells, and new cells are drawn until a round finds next to
nothing, so a pair that straddles a border is still found.

Every rank holds the whole state and takes the same steps. They divide the cells.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.device import ROW_GRAIN, Backend
from ..backends.passes import Anchors, Nearest
from ..backends.searches import Searches
from ..parallel.communicator import Communicator
from ..utils.geometry import group_moments, squared_norms
from ..utils.jit import kernel

ONE_CELL_ROWS = 20_000  # so few are all compared with each other
CELLS_TO_A_ROOT, MOST_CELLS = 2.0, 1 << 14  # finding a row's cells then costs as much as searching
CELLS_OF_A_ROW = 2
ROWS_TO_A_MEAN = 16
SETTLED, MOST_ROUNDS = 0.01, 10  # of the rows that have duplicates, in a round that is the last
DEPTH = 4  # times a usual cell's rows. Among very many copies, a row looks no farther at first
STEPS_IN_ORDER = 3  # then the order is random, or a chain of near rows would take a step for each


@dataclass(frozen=True)
class Duplicates:
    keep: ndarray  # for each row, the kept row that it is near to, or -1
    settled: bool  # or else another round would have found more


@dataclass(frozen=True)
class _Round:
    rows: Backend
    radius2: float
    cells: ndarray  # (rows, cells of a row)
    count: int
    comm: Communicator


def find_duplicates(
    rows: Backend, usable: ndarray, radius2: float, rng: Generator, comm: Communicator
) -> Duplicates:
    """Of rows that are near each other, the first is kept. `usable` is a mask."""
    keep = np.full(len(usable), -1, np.int64)
    for number in range(MOST_ROUNDS):
        alive = np.flatnonzero(usable & (keep < 0))
        work = _Round(rows, radius2, *_cells(rows, alive, rng, comm), comm)
        kept, dropped = _settle(work, alive[:0], alive, keep, rng), np.flatnonzero(keep >= 0)
        # The rows whose keeper has now been dropped need not be near to its keeper.
        orphans = dropped[keep[keep[dropped]] >= 0]
        keep[orphans] = -1
        _settle(work, kept, orphans, keep, rng)
        keepers = np.count_nonzero(np.bincount(keep[keep >= 0]))
        if work.count == 1 or (number and len(alive) - len(kept) <= SETTLED * keepers):
            return Duplicates(keep, True)
    return Duplicates(keep, False)


def _cells(
    rows: Backend, alive: ndarray, rng: Generator, comm: Communicator
) -> tuple[ndarray, int]:
    """Every row's nearest cells, and their count."""
    if len(alive) <= ONE_CELL_ROWS:
        return np.zeros((rows.shape[0], 1), np.int16), 1
    count = min(int(CELLS_TO_A_ROOT * len(alive) ** 0.5), MOST_CELLS)
    drawn = rng.choice(alive, min(ROWS_TO_A_MEAN * count, len(alive)), replace=False)
    seed = int(rng.integers(1 << 63))
    centers = comm.on_root(lambda: _centers(rows, rows.take(drawn), count, seed))
    grains = -(-rows.shape[0] // ROW_GRAIN)
    ends = (grains * rank // comm.size * ROW_GRAIN for rank in (comm.rank, comm.rank + 1))
    start, stop = (min(end, rows.shape[0]) for end in ends)
    anchors, found = (
        Anchors(centers, np.array([0, count])),
        [np.empty((0, CELLS_OF_A_ROW), np.int16)],
    )
    for part in rows.stretch(start, stop).parts() if start < stop else ():
        found.append(part.anchor_weights(anchors)[0][:, :CELLS_OF_A_ROW].astype(np.int16))
    return comm.concatenate(np.concatenate(found)), count


def _centers(rows: Backend, sample: ndarray, count: int, seed: int) -> ndarray:
    """The means about the first rows of a sample, each moved at random by its rows' spread. In
    many columns, the mean of unlike rows would otherwise be among the nearest to every row.
    """
    owner = rows.with_rows(sample).assign(Nearest(sample[:count]))[0]
    owned, sizes = np.unique(owner, return_counts=True)
    means, squares = (part[owned] for part in group_moments(sample, np.ones(len(sample)), owner))
    steps = np.random.default_rng(seed).normal(size=means.shape)
    centers = sample[:count].copy()
    centers[owned] = means + steps * np.sqrt(squares / sizes / squared_norms(steps))[:, None]
    return centers


def _settle(work: _Round, kept: ndarray, open_: ndarray, keep: ndarray, rng: Generator) -> ndarray:
    """Keeps each of the `open_` rows in turn, unless it is near one that is kept. Writes to `keep`,
    and returns the rows that it has kept.

    In a step, each open row finds the first near row before it. With none it is kept, and if that
    one is kept it is dropped. The others stay open, and later meet only rows that are newly kept.
    """
    is_kept, newly = np.zeros(len(keep), bool), [open_[:0]]
    is_kept[kept] = True
    depth = DEPTH * work.cells.size // work.count
    for step in range(len(open_)):
        if step == STEPS_IN_ORDER:
            open_ = rng.permutation(open_)
        asking, near, unsure = _first_near(work, kept, open_, depth)
        waiting = np.zeros(len(keep), bool)
        waiting[asking], waiting[unsure] = True, True
        newly.append(kept := open_[~waiting[open_]])
        is_kept[kept] = True
        dropped, first = np.unique(asking[is_kept[near]], return_index=True)
        keep[dropped] = near[is_kept[near]][first]
        if not len(open_ := open_[waiting[open_] & (keep[open_] < 0)]):
            break
        depth *= 1 if not len(unsure) else DEPTH
    return np.concatenate(newly)


def _first_near(work: _Round, kept: ndarray, open_: ndarray, depth: int) -> tuple[ndarray, ...]:
    """Pairs of an open row and a near row before it, in the order of their cells. Also the open
    rows that lie too deep in a cell to have met all before them.
    """
    comm, order = work.comm, np.concatenate([kept, open_])
    *arrays, cell, unsure = _searches(
        work.cells, order, len(kept), work.count, depth, comm.rank, comm.size
    )
    searches = Searches(*arrays)
    found = work.rows.first_near(searches, work.radius2) if len(cell) else np.empty(0, np.int32)
    hits = np.flatnonzero(found >= 0)
    group = np.searchsorted(searches.query_starts, hits, "right") - 1
    near = searches.members[searches.member_starts[group] + found[hits]]
    pairs = comm.concatenate(np.column_stack([cell[group], searches.queries[hits], near]))
    pairs = (
        pairs[np.argsort(pairs[:, 0].astype(np.int16), kind="stable")] if comm.size > 1 else pairs
    )
    return pairs[:, 1], pairs[:, 2], comm.concatenate(unsure)


@kernel
def _searches(
    cells: ndarray, order: ndarray, kept: int, count: int, depth: int, rank: int, ranks: int
) -> tuple[ndarray, ...]:
    """The arrays of `Searches` for this rank's cells, those cells, and the rows beyond `depth`.

    The first of the rows in `order` are `kept`, and only the others ask.
    """
    held, asking = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for i in range(len(order)):
        for cell in cells[order[i]]:
            if i < kept:
                held[cell] += 1
            else:
                asking[cell] += 1
    mine = np.flatnonzero((asking > 0) & (np.arange(count) % ranks == rank))
    group = np.full(count, -1)
    group[mine] = np.arange(len(mine))
    member_starts, query_starts = (
        np.zeros(len(mine) + 1, np.int64),
        np.zeros(len(mine) + 1, np.int64),
    )
    for g, cell in enumerate(mine):
        member_starts[g + 1] = member_starts[g] + held[cell] + min(asking[cell], depth)
        query_starts[g + 1] = query_starts[g] + asking[cell]

    members, queries = np.empty(member_starts[-1], np.int64), np.empty(query_starts[-1], np.int64)
    limits, deep = np.empty(len(queries), np.int32), np.zeros(len(order), np.bool_)
    filled, asked = member_starts[:-1].copy(), query_starts[:-1].copy()
    for i in range(len(order)):
        for cell in cells[order[i]]:
            g = group[cell]
            if g < 0:
                continue
            if i >= kept:
                queries[asked[g]], limits[asked[g]] = order[i], filled[g] - member_starts[g]
                asked[g] += 1
            if filled[g] < member_starts[g + 1]:
                members[filled[g]] = order[i]
                filled[g] += 1
            else:
                deep[i] = True
    return members, member_starts, queries, query_starts, limits, mine, order[deep]
