"""What a scan of the rows keeps: the strangest of them, and a few of each anchor's.

A row is kept or not by its own distance, so the result is the same however the rows are divided.
Copies of a row have the same distance, and only the first is kept.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy import ndarray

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

    def then(self, other: "Listed", offset: int) -> "Listed":
        rows = np.append(self.row, other.row + offset)
        return Listed(rows, np.append(self.owner, other.owner), np.append(self.d2, other.d2))


@dataclass(frozen=True)
class Scan:
    quotas: Quotas
    counts: ndarray  # (anchors,) the rows that are nearest to each
    members: Listed
    strange: Listed


def scan_of(owner: ndarray, d2: ndarray, quotas: Quotas) -> Scan:
    """Of the rows that have the given nearest anchors and d²."""
    rows = Listed(np.arange(len(owner)), owner, d2.astype(np.float32, copy=False))
    counts = np.bincount(owner, minlength=len(quotas.scale))
    return Scan(quotas, counts, _drawn(rows, quotas.members), _strangest(rows, quotas))


def joining_scans(parts: Iterable[Scan]) -> Scan:
    def joined(a: Scan, b: Scan) -> Scan:
        offset, quotas = int(a.counts.sum()), a.quotas
        members = _drawn(a.members.then(b.members, offset), quotas.members)
        strange = _strangest(a.strange.then(b.strange, offset), quotas)
        return Scan(quotas, a.counts + b.counts, members, strange)

    return reduce(joined, parts)


def row_keys(owner: ndarray, d2: ndarray) -> ndarray:
    """The same for a row and its copies. They sort by anchor, and then as if at random."""
    lots = d2.astype(np.float32, copy=False).view(np.uint32) * SCRAMBLING
    return owner.astype(np.uint64) << np.uint64(32) | lots


def _drawn(rows: Listed, wanted: ndarray) -> Listed:
    rows = rows[np.flatnonzero((wanted > 0).take(rows.owner))]
    order = np.unique(row_keys(rows.owner, rows.d2), return_index=True)[1]
    owner = rows.owner[order]
    place = np.arange(len(order)) - np.searchsorted(owner, owner)
    return rows[np.sort(order[place < wanted[owner]])]


def _strangest(rows: Listed, quotas: Quotas) -> Listed:
    with np.errstate(over="ignore"):
        ratio = rows.d2 / quotas.scale.take(rows.owner)
    tried, count = 2 * quotas.strange, quotas.strange
    while True:  # again only if most of those tried were copies
        least = np.partition(ratio, -tried)[-tried] if 0 < tried < len(ratio) else 0
        some = np.flatnonzero(ratio >= least) if count else rows.row[:0]
        keys = ~ratio[some].view(np.uint32) * np.uint64(1 << 32) | rows.owner[some].astype("u8")
        order = np.unique(keys, return_index=True)[1]
        if len(order) >= count or not least:
            return rows[np.sort(some[order[:count]])]
        tried *= 8
