"""Evolves anchors for the rows that the known ones explain badly.

Offspring are born on those rows, and climb by mean shift. An anchor's fitness is its gain: how much
farther its rows lie from their second nearest anchor. That is small in a niche that is taken, so
crowding leaves about one survivor in each, whatever the niche's size.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.passes import Anchors, HeldRows
from ..backends.scans import Listed
from ..parallel.rows import DistributedRows
from ..search.sample.ties import Quantisation
from .routing import Router, router_for

ROWS_PER_BIRTH = 32  # in each generation
BIRTH_REACH = 1.5  # times a row's d² from its anchor; a parent is a row, and so farther than a mean
SELECTIONS = 6  # after the last births, at most; each about halves a crowd
SETTLED = 0.99  # of the anchors; a selection that leaves so many is the last
LEAST_ROWS = 4  # of a survivor; fewer lie together by chance


@dataclass(frozen=True)
class Habitat:
    """The rows that anchors compete for."""

    rows: HeldRows
    route: Router

    def nearest(self, centers: ndarray, places: int) -> tuple[ndarray, ...]:
        anchors = self.route(Anchors.one_set(centers), self.rows.shape[0])
        return self.rows.nearest_anchors(anchors, places)

    def means(self, group: ndarray, least: int = 1) -> ndarray:
        """Of those groups that have `least` rows. Group -1 is left out."""
        sizes = np.bincount(group + 1)[1:]
        return self.rows.group_means(group, len(sizes))[sizes >= least]


@dataclass(frozen=True)
class Contest:
    """How the rows fall to some anchors. Each is measured as if it were left out of its mean."""

    nearest: ndarray  # (rows, 2)
    d2: ndarray  # (rows, 2)
    rows: ndarray  # of each anchor
    sigma2: ndarray  # their mean d² from it
    gain: ndarray  # by which that from their second anchors is more, as a share; 0 with few rows


@dataclass(frozen=True)
class Survivors:
    centers: ndarray
    owner: ndarray  # of each row, or -1 if that is a known anchor
    d2: ndarray  # of each row, from its anchor

    @property
    def rows(self) -> ndarray:
        return np.bincount(self.owner + 1)[1:]

    @property
    def sigma2(self) -> ndarray:
        return np.bincount(self.owner + 1, self.d2)[1:] / np.maximum(self.rows - 1, 1)


def points_of(
    rows: DistributedRows, listed: Listed, ties: Quantisation | None, rng: Generator
) -> ndarray:
    """Tied values are spread as the sample's were."""
    return ties.spread(rows.take(listed.row), rng) if ties else rows.take(listed.row)


def habitat_of(
    rows: DistributedRows, listed: Listed, ties: Quantisation | None, rng: Generator
) -> Habitat:
    held = rows.spread(points_of(rows, listed, ties, rng)) if ties else rows.subset(listed.row)
    return Habitat(held, router_for(rows))


def contest(habitat: Habitat, centers: ndarray) -> Contest:
    nearest, d2 = habitat.nearest(centers, 2)
    rows, own, second = (np.bincount(nearest[:, 0], part, len(centers)) for part in (None, *d2.T))
    own *= np.square(rows / np.maximum(rows - 1, 1))
    gain = np.where(rows >= LEAST_ROWS, second / np.maximum(own, 1e-30) - 1, 0)
    return Contest(nearest, d2, rows, own / np.maximum(rows, 1), gain)


def bred(
    habitat: Habitat,
    alive: Survivors,
    immigrants: ndarray,
    explained2: ndarray,
    known: ndarray,
    gain: float,
    rng: Generator,
) -> Survivors:
    """The next generation. The parents are the `immigrants`, and some unexplained rows."""
    unexplained = alive.d2 >= explained2
    if not (births := min(1 + len(alive.d2) // ROWS_PER_BIRTH, unexplained.sum() // LEAST_ROWS)):
        return alive
    parents = habitat.rows.take(rng.choice(np.flatnonzero(unexplained), births, replace=False))
    owner, d2 = map(np.ravel, habitat.nearest(np.vstack([immigrants, parents]), 1))
    born = habitat.means(np.where(unexplained & (d2 < BIRTH_REACH * alive.d2), owner, -1), 2)
    return _selected(habitat, np.vstack([alive.centers, born]), known, gain)


def explained_within(strange: Listed, scale: ndarray) -> ndarray:
    own = scale[strange.owner].astype(float)
    return own * (strange.d2 / own).min()


def settled(habitat: Habitat, young: ndarray, known: ndarray, gain: float) -> Survivors:
    """Selection, until it removes hardly any of the `young`."""
    for left in range(SELECTIONS, 0, -1):
        found = _selected(habitat, young, known, gain, spare=left > 1)
        if len(found.centers) >= SETTLED * len(young):
            break
        young = found.centers
    return found


def _selected(
    habitat: Habitat, young: ndarray, known: ndarray, gain: float, spare: bool = True
) -> Survivors:
    """The unfit die, and the others move to the mean of their rows. Two in one niche make each
    other unfit, so the one with more rows is spared.
    """
    found = contest(habitat, np.vstack([young, known]))
    count, first, second = len(found.rows), found.nearest[:, 0], found.nearest[:, 1]
    alive = np.arange(count) < len(young)
    dies = alive & (found.gain < gain)
    if spare:
        doomed = np.flatnonzero(dies[first])
        rival = _commonest(first[doomed], second[doomed], count)
        rank = found.rows * count - np.arange(count)
        dies &= ~dies[rival] | (rank[rival] >= rank)
    alive &= ~dies
    orphan = dies[first]
    nearest = np.where(orphan, second, first)
    alive &= np.bincount(nearest, minlength=count) > 0
    owner = np.where(alive, np.cumsum(alive) - 1, -1)[nearest]
    d2 = np.where(orphan, found.d2[:, 1], found.d2[:, 0])
    return Survivors(habitat.means(owner), owner, d2)


def _commonest(first: ndarray, second: ndarray, size: int) -> ndarray:
    """For each value of `first`, that of `second` which is most often beside it, or else itself."""
    pairs, counts = np.unique(first.astype(np.int64) * size + second, return_counts=True)
    best = np.zeros(size, np.int64)
    np.maximum.at(best, pairs // size, counts * size + size - 1 - pairs % size)
    return np.where(best > 0, size - 1 - best % size, np.arange(size))
