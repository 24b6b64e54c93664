"""Evolves anchors for the rows that the known ones explain badly.

Offspring are born on those rows, and climb by mean shift. An anchor's fitness is its gain: how much
farther its rows lie from their second nearest anchor. That is small in a niche that is taken, so
crowding leaves about one survivor in each, whatever the niche's size.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.groups import members_of
from ..backends.passes import Anchors, HeldRows
from ..backends.scans import Listed
from ..parallel.rows import DistributedRows
from ..search.sample.ties import Quantisation
from ..utils.jit import kernel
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
        means = self.rows.group_means(group, len(sizes))
        return means if (sizes >= least).all() else means[sizes >= least]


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


def contest(habitat: Habitat, centers: ndarray, known: Contest | None = None) -> Contest:
    """`known` is that of further anchors, which are numbered after these. Those do not move, so the
    rows need meet them only once.
    """
    theirs = (known.nearest, known.d2) if known else _two_places(habitat, centers[:0])
    count = len(centers) + (len(known.rows) if known else 0)
    nearest, d2, *sums = _merged(*_two_places(habitat, centers), *theirs, len(centers), count)
    rows, own, second = (one[:count] for one in sums)
    own *= np.square(rows / np.maximum(rows - 1, 1))
    gain = np.where(rows >= LEAST_ROWS, second / np.maximum(own, 1e-30) - 1, 0)
    return Contest(nearest, d2, rows, own / np.maximum(rows, 1), gain)


def _two_places(habitat: Habitat, centers: ndarray) -> tuple[ndarray, ...]:
    """Each row's two nearest centres, and their d². That of a missing one is infinite."""
    if len(centers) >= 2:
        return habitat.nearest(centers, 2)
    shape = habitat.rows.shape[0], 2
    nearest, d2 = np.zeros(shape, np.int32), np.full(shape, np.inf, np.float32)
    if len(centers):
        d2[:, :1] = habitat.nearest(centers, 1)[1]
    return nearest, d2


def bred(
    habitat: Habitat,
    alive: Survivors,
    immigrants: ndarray,
    explained2: ndarray,
    known: Contest,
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


def settled(habitat: Habitat, young: ndarray, known: Contest, gain: float) -> Survivors:
    """Selection, until it removes hardly any of the `young`."""
    for left in range(SELECTIONS, 0, -1):
        found = _selected(habitat, young, known, gain, spare=left > 1)
        if len(found.centers) >= SETTLED * len(young):
            break
        young = found.centers
    return found


def _selected(
    habitat: Habitat, young: ndarray, known: Contest, gain: float, spare: bool = True
) -> Survivors:
    """The unfit die, and the others move to the mean of their rows. Two in one niche make each
    other unfit, so the one with more rows is spared.
    """
    found = contest(habitat, young, known)
    count = len(found.rows)
    alive = np.arange(count) < len(young)
    dies = alive & (found.gain < gain)
    if spare:
        rival = _rivals(found.nearest, *members_of(found.nearest[:, 0], count), dies)
        rank = found.rows * count - np.arange(count)
        dies &= ~dies[rival] | (rank[rival] >= rank)
    nearest, d2, has_rows = _heirs(found.nearest, found.d2, dies)
    alive &= ~dies & has_rows
    owner = np.where(alive, np.cumsum(alive) - 1, -1).take(nearest)
    return Survivors(habitat.means(owner), owner, d2)


@kernel
def _merged(
    ours: ndarray, our_d2: ndarray, theirs: ndarray, their_d2: ndarray, offset: int, count: int
) -> tuple[ndarray, ...]:
    """Merges each row's two lists; `theirs` are numbered from the `offset`. Also each anchor's
    rows, and the sums of their two d².
    """
    nearest, d2 = np.empty((len(ours), 2), np.int32), np.empty((len(ours), 2), np.float32)
    rows, first, second = np.zeros(count + 1, np.int64), np.zeros(count + 1), np.zeros(count + 1)
    for row in range(len(ours)):
        a = b = 0
        for place in range(2):
            if our_d2[row, a] <= their_d2[row, b]:
                nearest[row, place], d2[row, place], a = ours[row, a], our_d2[row, a], a + 1
            else:
                nearest[row, place], d2[row, place] = theirs[row, b] + offset, their_d2[row, b]
                b += 1
        rows[nearest[row, 0]] += 1
        first[nearest[row, 0]] += d2[row, 0]
        second[nearest[row, 0]] += d2[row, 1]
    return nearest, d2, rows, first, second


@kernel
def _rivals(nearest: ndarray, members: ndarray, bounds: ndarray, asked: ndarray) -> ndarray:
    """For each anchor that is `asked`, its rows' commonest second anchor. Otherwise itself."""
    rival, votes = np.empty(len(asked), np.int64), np.zeros(len(asked), np.int64)
    for own in range(len(asked)):
        best, most, end = own, 0, bounds[own + 1] if asked[own] else 0
        for place in range(bounds[own], end):
            other = nearest[members[place], 1]
            votes[other] += 1
            if votes[other] > most or (votes[other] == most and other < best):
                best, most = other, votes[other]
        for place in range(bounds[own], end):
            votes[nearest[members[place], 1]] = 0
        rival[own] = best
    return rival


@kernel
def _heirs(nearest: ndarray, d2: ndarray, dies: ndarray) -> tuple[ndarray, ...]:
    """Each row's anchor and d², which are its second if its first `dies`. Also which have rows."""
    heir, left = np.empty(len(d2), np.int64), np.empty(len(d2), np.float32)
    has_rows = np.zeros(len(dies), np.bool_)
    for row in range(len(d2)):
        place = np.intp(dies[nearest[row, 0]])
        heir[row], left[row] = nearest[row, place], d2[row, place]
        has_rows[heir[row]] = True
    return heir, left, has_rows
