"""Searches all rows for niches: groups to which an even sample gives too few rows and anchors.

A set of founding anchors covers the sample. A scan of all rows finds those that lie farthest from
them, and anchors evolve on those. That repeats while it explains enough of them to let other rows
in. So the search goes on only where there is something to find.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.passes import NEAREST_ANCHORS, Anchors
from ..backends.scans import Listed, Quotas, Scan
from ..mixture.outliers import as_far2
from ..search.sample.ties import Quantisation
from .anchors import LLOYD_ROUNDS
from .evolution import (
    LEAST_ROWS,
    Habitat,
    Survivors,
    contest,
    explained_within,
    habitat_of,
    settled,
)
from .islands import Archipelago, offspring
from .lloyd import moved
from .routing import router_for

log = logging.getLogger(__name__)

ROWS_PER_ANCHOR = 32  # of the sample to a founder, and that each scan draws of any anchor
STRANGE_FACTOR, MOST_STRANGE = 64, 0.25  # times √rows are evolved on, and at most that share
# A niche's gain is so many times the founders' lower quartile, which follows the dimension.
GAIN_FACTOR, LEAST_GAIN = 1.7, 0.15
FREED = 0.15  # of the strange rows; a round that explains fewer is the last
NICHE_ROWS = 64  # that each niche adds to the graph
MAX_NICHES = 1 << 18  # bounds the time and the memory of the graph


@dataclass(frozen=True)
class Niches:
    anchors: Anchors  # the whole population, as one set
    chance: ndarray  # for each of those, the share of its nearest rows that were drawn
    drawn: Listed
    niche: ndarray  # of each of them, or -1

    @property
    def count(self) -> int:
        return int(self.niche.max()) + 1


def find_niches(
    archipelago: Archipelago, sample: ndarray, ties: Quantisation | None, rng: Generator
) -> Niches | None:
    """The `sample` is in random order, and its `ties` are spread."""
    rows = archipelago.rows
    route, habitat = router_for(rows), partial(habitat_of, rows, ties=ties, rng=rng)
    if not (founded := _founders(sample, Habitat(rows.spread(sample), route))):
        return None
    centers, sigma2, gains = founded
    gain = max(GAIN_FACTOR * float(np.quantile(gains, 0.25)), LEAST_GAIN)
    fit, usual, wanted = gains > gain, np.median(sigma2), strange_rows(rows.shape[0])
    while not _is_full(int(fit.sum())):
        # Halfway to each anchor's own spread: a broad anchor may stand for several niches, and
        # the rows of a sparse cluster must not crowd out all others.
        scale = as_far2(np.sqrt(sigma2 * usual))
        anchors = route(Anchors.one_set(centers), rows.shape[0])
        scan = rows.scan(anchors, Quotas(scale, np.full(len(fit), ROWS_PER_ANCHOR), wanted))
        strange = scan.strange
        born = offspring(archipelago, habitat(strange), strange, scale, centers, gain, rng)
        log.debug(f"{len(born.centers):,} anchors join {len(centers):,}")
        if not len(born.centers):
            break
        centers, sigma2, gains = _recentred(habitat(scan.members), centers, sigma2, born)
        fit = np.append(fit | (gains > gain), np.ones(len(born.centers), bool))
        if np.mean(born.d2 < explained_within(strange, scale)) < FREED:
            break
    if not fit.any():
        return None
    anchors = route(Anchors.one_set(centers), rows.shape[0])
    scan = rows.scan(anchors, Quotas(np.ones(len(fit)), NICHE_ROWS * fit, 0))
    return _confirmed(scan, anchors, fit, gain, habitat)


def strange_rows(rows: int) -> int:
    """How many of so many are evolved on at a time."""
    return round(min(STRANGE_FACTOR * math.sqrt(rows), MOST_STRANGE * rows))


def _founders(points: ndarray, sample: Habitat) -> tuple[ndarray, ndarray, ndarray] | None:
    """Their centres, spreads and gains. A quarter of them must make a whole set."""
    centers, fewest = points[: len(points) // ROWS_PER_ANCHOR], 4 * NEAREST_ANCHORS
    for _ in range(LLOYD_ROUNDS):
        if len(centers) >= fewest:
            centers = sample.means(sample.nearest(centers, 1)[0].ravel())
    if len(centers) < fewest:
        return None
    found = contest(sample, centers)
    kept = found.rows >= LEAST_ROWS
    return (centers[kept], found.sigma2[kept], found.gain[kept]) if kept.sum() >= fewest else None


def _recentred(
    members: Habitat, centers: ndarray, sigma2: ndarray, born: Survivors
) -> tuple[ndarray, ndarray, ndarray]:
    """The centres and spreads of the known anchors and then the `born`, and the gains of the known.

    Each known one moves to the mean of the `members` that the born have left it. Or one that stood
    between several niches would stay there, and its spread would hide the rest of them.
    """
    centers, known = np.vstack([centers, born.centers]), len(centers)
    found = contest(members, centers)
    means, squares = moved(members.rows, centers, found.nearest[:, 0], found.d2[:, 0])
    own = np.flatnonzero(found.rows[:known] >= LEAST_ROWS)
    rows, sigma2 = found.rows[own], np.append(sigma2, born.sigma2)
    centers[own], sigma2[own] = means[own], squares[own] * (rows + 1) / (rows - 1)  # for new rows
    return centers, sigma2, found.gain[:known]


def _is_full(niches: int) -> bool:
    if niches >= MAX_NICHES:
        log.warning(
            f"the search stopped at its limit of {MAX_NICHES:,} niches, so the rarest clusters may "
            "be missed. Cluster the rows of each cluster of a coarse level by themselves"
        )
    return niches >= MAX_NICHES


def _confirmed(
    scan: Scan, anchors: Anchors, fit: ndarray, gain: float, habitat: Callable[[Listed], Habitat]
) -> Niches | None:
    """The strange rows favour their own anchors, so those are tried again on evenly drawn ones."""
    if not len((drawn := scan.members).row):
        return None
    members, count = habitat(drawn), len(fit)
    others = contest(members, anchors.centers[~fit])
    niche = settled(members, anchors.centers[fit], others, gain).owner
    sizes = np.bincount(drawn.owner, minlength=count)
    sizes *= 2 * np.bincount(drawn.owner, niche >= 0, count) > sizes
    if not (kept := sizes[drawn.owner] > 0).any():
        return None
    chance = sizes / np.maximum(scan.counts, 1)
    return Niches(anchors, chance, drawn[kept], niche[kept])
