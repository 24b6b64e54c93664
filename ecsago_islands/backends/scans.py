"""What a scan of the rows keeps: the strangest of them, and a few of each anchor's.

A row is kept or not by its own distance, so the result is the same however the rows are divided.
Copies of a row have the same distance, and only the first is kept.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from numpy import ndarray

from ..utils.jit import kernel
from ..utils.threads import lent_pool

NO_BAR, NO_LOT = np.uint64(2**64 - 1), np.uint32(2**32 - 1)
SCRAMBLING = np.uint32(0x9E3779B1)  # odd, so different distances draw different lots
DRAWING_THREADS = 5  # which keep up with a large GPU
WAITING_PARTS = 3  # at most, while the threads fall behind


@dataclass(frozen=True)
class Quotas:
    scale: ndarray  # (anchors,) float32; a row's strangeness is its d² over its nearest anchor's
    members: ndarray  # (anchors,) how many of each one's rows to draw
    strange: int  # how many of the strangest rows to keep


@dataclass(frozen=True)
class Listed:
    """Some rows, in ascending order."""

    row: ndarray
    owner: ndarray  # its nearest anchor
    d2: ndarray  # float32

    def __getitem__(self, chosen: ndarray) -> "Listed":
        return Listed(self.row[chosen], self.owner[chosen], self.d2[chosen])

    def after(self, rows: int) -> "Listed":
        """Numbered as if so many came before."""
        return replace(self, row=self.row + rows)


@dataclass(frozen=True)
class Scan:
    quotas: Quotas
    counts: ndarray  # (anchors,) the rows that are nearest to each
    members: Listed
    strange: Listed


def scan_of(parts: Iterable[Iterable[ndarray]], quotas: Quotas) -> Scan:
    """Of rows that come a part at a time, as their nearest anchors and d²."""

    def numbered() -> Iterator[tuple[Listed, Listed]]:
        first = 0
        for owner, d2 in parts:
            lists = np.ascontiguousarray(owner, np.int32), np.ascontiguousarray(d2, np.float32)
            part, first = Listed(np.arange(first, first + len(d2)), *lists), first + len(d2)
            yield part, part

    return _sifted(numbered(), quotas)


def joining_scans(parts: Iterable[Scan]) -> Scan:
    if len(scans := list(parts)) == 1:
        return scans[0]
    firsts = accumulate((scan.counts.sum() for scan in scans[:-1]), initial=0)
    candidates = (
        (scan.members.after(first), scan.strange.after(first))
        for scan, first in zip(scans, firsts, strict=True)
    )
    counts = np.sum([scan.counts for scan in scans], axis=0)
    return replace(_sifted(candidates, scans[0].quotas), counts=counts)


def _sifted(candidates: Iterable[tuple[Listed, Listed]], quotas: Quotas) -> Scan:
    """While the next candidates are made, some threads draw the members among the first of each
    pair, and another keeps the strange rows among the second.
    """
    members, strange = _Members(quotas), _Strangest(quotas)
    waiting: deque[Future[None]] = deque()
    with ExitStack() as lent:
        sifting, *drawing = (lent.enter_context(lent_pool(1)) for _ in range(1 + DRAWING_THREADS))
        for first, second in candidates:
            waiting += (pool.submit(members.add, own, first) for own, pool in enumerate(drawing))
            waiting.append(sifting.submit(strange.add, second))
            while len(waiting) > WAITING_PARTS * (1 + DRAWING_THREADS):
                waiting.popleft().result()
        for one in waiting:
            one.result()
        far = sifting.submit(strange.listed)
        return Scan(quotas, strange.counts, members.listed(), far.result())


def row_keys(owner: ndarray, d2: ndarray) -> ndarray:
    """The same for a row and its copies. They sort by anchor, and then as if at random."""
    lots = d2.astype(np.float32, copy=False).view(np.uint32) * SCRAMBLING
    return owner.astype(np.uint64) << np.uint64(32) | lots


class _Members:
    """Each anchor has a place for each row of its quota, and keeps those with the least lots. Each
    thread serves its own stretch of the anchors, and must be given all rows.
    """

    def __init__(self, quotas: Quotas) -> None:
        self._starts = np.append(0, np.cumsum(quotas.members)).astype(np.uint64)
        self._lots = np.full(self._starts[-1], NO_LOT)
        self._rows = np.full(self._starts[-1], -1)
        self._d2 = np.zeros(self._starts[-1], np.float32)
        thread = self._starts[:-1] * DRAWING_THREADS // max(len(self._lots), 1)
        self._bars = NO_LOT * ((quotas.members > 0) & (thread == np.c_[:DRAWING_THREADS]))

    def add(self, thread: int, rows: Listed) -> None:
        tables = self._bars[thread], self._starts, self._lots, self._rows, self._d2
        _draw(rows.row, rows.owner, rows.d2, *tables)

    def listed(self) -> Listed:
        sizes = np.diff(self._starts).astype(int)
        owner = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        # Rows and places share a key, since only a sort of values is quick.
        bits, taken = len(owner).bit_length(), np.flatnonzero(self._rows >= 0)
        keys = np.sort(self._rows[taken] << bits | taken)
        places = keys & (1 << bits) - 1
        return Listed(keys >> bits, owner.take(places), self._d2.take(places))


class _Strangest:
    """Each selection sets a bar for the keys of later rows, and few of those pass."""

    def __init__(self, quotas: Quotas) -> None:
        self.counts = np.zeros(len(quotas.scale), np.int64)
        self._scale, self._wanted = quotas.scale.astype(np.float32), quotas.strange
        self._bar = NO_BAR if quotas.strange else np.uint64(0)
        self._held: list[tuple[ndarray, ...]] = []

    def add(self, rows: Listed) -> None:
        self._held.append(_sift(*vars(rows).values(), self._scale, self._bar, self.counts))
        if sum(len(one[0]) for one in self._held) > 2 * self._wanted:
            self.listed()

    def listed(self) -> Listed:
        keys, *lists = map(np.concatenate, zip(*self._held, strict=True))
        places, bar = _least(keys, self._wanted)
        self._held, self._bar = [tuple(a[places] for a in (keys, *lists))], min(self._bar, bar)
        return Listed(*self._held[0][1:])


@kernel
def _draw(
    row: ndarray,
    owner: ndarray,
    d2: ndarray,
    bars: ndarray,
    starts: ndarray,
    lots: ndarray,
    kept_row: ndarray,
    kept_d2: ndarray,
) -> None:
    """A row whose lot is new, and under its anchor's greatest, takes that one's place."""
    for i in range(len(row)):
        own = np.uint64(owner[i])
        lot, bar = np.uint32(np.float32(d2[i]).view(np.uint32) * SCRAMBLING), bars[own]
        if lot >= bar:
            continue
        place, is_copy = starts[own], False
        for j in range(place, starts[own + np.uint64(1)]):
            is_copy |= lots[j] == lot
        if not is_copy:
            while lots[place] != bar:
                place += np.uint64(1)
            lots[place], kept_row[place], kept_d2[place], bar = lot, row[i], d2[i], lot
            for j in range(starts[own], starts[own + np.uint64(1)]):
                bar = max(bar, lots[j])
            bars[own] = bar


@kernel
def _sift(
    row: ndarray, owner: ndarray, d2: ndarray, scale: ndarray, bar: int, counts: ndarray
) -> tuple[ndarray, ...]:
    """The keys that lie under the `bar`, and their rows' lists. A key is the same for a row and its
    copies, and least for the strangest. All rows are added to the `counts`.
    """
    keys, found = np.empty(len(row), np.uint64), 0
    rows, owners, distances = np.empty_like(row), np.empty_like(owner), np.empty_like(d2)
    for i in range(len(row)):
        own = np.uint64(owner[i])
        usual = np.uint32(~np.float32(d2[i] / scale[own]).view(np.uint32))
        keys[found] = np.uint64(usual) << np.uint64(32) | own
        rows[found], owners[found], distances[found] = row[i], own, d2[i]
        found += keys[found] < bar
        counts[own] += 1
    return keys[:found].copy(), rows[:found].copy(), owners[:found].copy(), distances[:found].copy()


def _least(keys: ndarray, wanted: int) -> tuple[ndarray, np.uint64]:
    """The places of the `wanted` least distinct keys, and a bar under which those lie."""
    ordered = np.sort(np.append(keys, NO_BAR))
    again = np.append(False, ordered[1:] == ordered[:-1])
    bar = ordered[~again].take(wanted, mode="clip")
    places = np.flatnonzero(keys < bar)
    # Repeated keys mark a small table, so only the few places that share a mark are sorted.
    keys, marked = keys[places], np.zeros(1 << 16, bool)
    marked[(ordered[again] >> np.uint64(32)).astype(np.uint16)] = True
    copies = np.flatnonzero(marked[(keys >> np.uint64(32)).astype(np.uint16)])
    later = np.delete(copies, np.unique(keys[copies], return_index=True)[1])
    return np.delete(places, later), bar
