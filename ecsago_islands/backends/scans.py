"""What a scan of the rows keeps: the strangest of them, and a few of each anchor's.

A row is kept or not by its own distance, so the result is the same however the rows are divided.
Copies of a row have the same distance, and only the first is kept.
"""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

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


@dataclass(frozen=True)
class Scan:
    quotas: Quotas
    counts: ndarray  # (anchors,) the rows that are nearest to each
    members: Listed
    strange: Listed


def scan_of(parts: Iterable[Iterable[ndarray]], quotas: Quotas) -> Scan:
    """Of rows that come a part at a time, as their nearest anchors and d². While the next part is
    made, some threads draw the members and another keeps the strange rows.
    """
    members, strange, first = _Members(quotas, DRAWING_THREADS), _Strangest(quotas), 0
    waiting: deque[Future[None]] = deque()
    with ExitStack() as lent:
        adders: list[Callable[[Listed], None]] = [*members.adders, strange.add]
        pools = {add: lent.enter_context(lent_pool(1)) for add in adders}
        for owner, d2 in parts:
            lists = np.ascontiguousarray(owner, np.int32), np.ascontiguousarray(d2, np.float32)
            part, first = Listed(np.arange(first, first + len(d2)), *lists), first + len(d2)
            waiting += (pool.submit(add, part) for add, pool in pools.items())
            while len(waiting) > WAITING_PARTS * len(pools):
                waiting.popleft().result()
        for one in waiting:
            one.result()
        far = pools[strange.add].submit(strange.listed)
        return Scan(quotas, strange.counts, members.listed(), far.result())


def joining_scans(parts: Iterable[Scan]) -> Scan:
    if len(scans := list(parts)) == 1:
        return scans[0]
    quotas, counts = scans[0].quotas, 0 * scans[0].counts
    members, strange = _Members(quotas, 1), _Strangest(quotas)
    for scan in scans:
        members.adders[0](replace(scan.members, row=scan.members.row + counts.sum()))
        strange.add(replace(scan.strange, row=scan.strange.row + counts.sum()))
        counts += scan.counts
    return Scan(quotas, counts, members.listed(), strange.listed())


def row_keys(owner: ndarray, d2: ndarray) -> ndarray:
    """The same for a row and its copies. They sort by anchor, and then as if at random."""
    lots = d2.astype(np.float32, copy=False).view(np.uint32) * SCRAMBLING
    return owner.astype(np.uint64) << np.uint64(32) | lots


class _Members:
    """Each anchor has a place for each row of its quota, and keeps those with the least lots. Each
    of the `adders` serves its own stretch of the anchors, and must be given all rows.
    """

    def __init__(self, quotas: Quotas, adders: int) -> None:
        self._starts = np.append(0, np.cumsum(quotas.members)).astype(np.uint64)
        self._lots = np.full(self._starts[-1], NO_LOT)
        self._rows = np.full(self._starts[-1], -1)
        self._d2 = np.zeros(self._starts[-1], np.float32)
        adder = self._starts[:-1] * adders // max(len(self._lots), 1)
        bars = (NO_LOT * ((quotas.members > 0) & (adder == own)) for own in range(adders))
        self.adders = [partial(self._add, own) for own in bars]

    def _add(self, bars: ndarray, rows: Listed) -> None:
        _draw(rows.row, rows.owner, rows.d2, bars, self._starts, self._lots, self._rows, self._d2)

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
