"""What a scan of the rows keeps: the strangest of them, and a few of each anchor's.

A row is kept or not by its own distance, so the result is the same however the rows are divided.
Copies of a row have the same distance, and only the first is kept.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from ..utils.jit import kernel

NO_BAR = np.uint64(2**64 - 1)
SCRAMBLING = np.uint32(0x9E3779B1)  # odd, so different distances draw different lots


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
    """Of rows that come a part at a time, as their nearest anchors and d².

    Each selection sets bars for the keys of later rows, and few of those pass.
    """
    counts, scale = np.zeros(len(quotas.scale), np.int64), quotas.scale.astype(np.float32)
    bars = np.where(np.append(quotas.members, quotas.strange) > 0, NO_BAR, np.uint64(0))
    members: list[Listed] = []
    strange: list[Listed] = []
    room = 2 * (quotas.members.sum() + quotas.strange)
    for owner, d2 in parts:
        owner, d2 = np.ascontiguousarray(owner, np.int32), np.ascontiguousarray(d2, np.float32)
        first = counts.sum()
        for held, passed in zip(
            (members, strange), _sift(owner, d2, scale, bars, counts), strict=True
        ):
            held.append(Listed(first + passed, owner[passed], d2[passed]))
        if sum(len(one.row) for one in members + strange) > room:
            scan, raised = _selected(members, strange, counts, quotas)
            members, strange, bars = [scan.members], [scan.strange], np.minimum(bars, raised)
    return _selected(members, strange, counts, quotas)[0]


def joining_scans(parts: Iterable[Scan]) -> Scan:
    if len(scans := list(parts)) == 1:
        return scans[0]
    members, strange, counts = [], [], 0 * scans[0].counts
    for scan in scans:
        members.append(replace(scan.members, row=scan.members.row + counts.sum()))
        strange.append(replace(scan.strange, row=scan.strange.row + counts.sum()))
        counts += scan.counts
    return _selected(members, strange, counts, scans[0].quotas)[0]


def row_keys(owner: ndarray, d2: ndarray) -> ndarray:
    """The same for a row and its copies. They sort by anchor, and then as if at random."""
    lots = d2.astype(np.float32, copy=False).view(np.uint32) * SCRAMBLING
    return owner.astype(np.uint64) << np.uint64(32) | lots


def _strange_keys(rows: Listed, scale: ndarray) -> ndarray:
    """The same for a row and its copies, and least for the strangest."""
    with np.errstate(over="ignore"):
        ratio = rows.d2 / scale.astype(np.float32).take(rows.owner)
    return ~ratio.view(np.uint32) * np.uint64(1 << 32) | rows.owner.astype(np.uint64)


@kernel
def _sift(
    owner: ndarray, d2: ndarray, scale: ndarray, bars: ndarray, counts: ndarray
) -> tuple[ndarray, ndarray]:
    """The rows whose `row_keys` lie under their anchor's bar, and those whose `_strange_keys` lie
    under the last bar. All are added to the `counts`.
    """
    members, strange = np.empty(len(d2) + 1, np.int64), np.empty(len(d2) + 1, np.int64)
    drawn, found, half = 0, 0, np.uint64(32)
    for row in range(len(d2)):
        own = np.uint64(owner[row])
        lot = np.uint32(np.float32(d2[row]).view(np.uint32) * SCRAMBLING)
        usual = np.uint32(~np.float32(d2[row] / scale[own]).view(np.uint32))
        members[drawn], strange[found] = row, row
        drawn += (own << half | lot) < bars[own]
        found += (np.uint64(usual) << half | own) < bars[-1]
        counts[own] += 1
    return members[:drawn], strange[:found]


def _selected(
    members: list[Listed], strange: list[Listed], counts: ndarray, quotas: Quotas
) -> tuple[Scan, ndarray]:
    """The scan of those candidates, and its bars."""
    drawn, far = _joined(members), _joined(strange)
    floors = np.arange(len(counts), dtype=np.uint64) << np.uint64(32)
    chosen, bars = _least(row_keys(drawn.owner, drawn.d2), drawn.owner, floors, quotas.members)
    strangest, bar = _least(_strange_keys(far, quotas.scale), 0, floors[:1], quotas.strange)
    return Scan(quotas, counts, drawn[chosen], far[strangest]), np.append(bars, bar)


def _joined(parts: list[Listed]) -> Listed:
    return Listed(*map(np.concatenate, zip(*(vars(one).values() for one in parts), strict=True)))


def _least(
    keys: ndarray, group: ndarray | int, floors: ndarray, wanted: ndarray | int
) -> tuple[ndarray, ndarray]:
    """The places of the `wanted` least distinct keys of each group, whose keys begin at its floor.
    Also a bar for each group, under which those lie. Only values are sorted, which is quick.
    """
    ordered = np.sort(np.append(keys, NO_BAR))
    again = np.append(False, ordered[1:] == ordered[:-1])
    distinct, repeated = ordered[~again], np.append(ordered[again], ordered[-1:])
    bars = distinct.take(np.searchsorted(distinct, floors) + wanted, mode="clip")
    places = np.flatnonzero(keys < bars[group])
    keys = keys[places]
    copies = np.flatnonzero(repeated[np.searchsorted(repeated, keys)] == keys)
    later = np.delete(copies, np.unique(keys[copies], return_index=True)[1])
    return np.delete(places, later), bars
