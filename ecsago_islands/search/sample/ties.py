"""Counts, ratings and columns with many zeros: ties are spread over their quantisation step.

With enough rows, each value of such a column would be a dense sheet, and so a cluster.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ... import sizing
from ...utils.geometry import distances2

FIRST_LOOK = 128  # rows, which show whether a column has ties at all
JUDGED_ROWS = 128  # whose neighbours are looked at
MAX_CATEGORIES = 4  # a column with no more values may hold categories, which must stay apart
TAIL_SHARE = 0.05  # counts thin out to a rarer value at one end; categories and levels do not
ATOM_SHARE = 0.1  # of a column on one value among continuous ones; fewer make no sheet that shows
NEIGHBORHOOD = 1 / 16  # of the rows: wider than any ball of the search, and narrower than a cluster
FINE_STEP = 1 / 8  # of a neighbourhood's radius; finer steps show in no distance
RESOLVING_ROWS = 64  # over the rows, is that share where they are few, and resolve less
COARSE_STEP = 1.5  # radii; noise of a wider step, as of a rare flag, would blur the clusters
CROSSING = 0.05  # of the steps between neighbours that chance gives; clusters have next to none
NARROW_STEP = 1 / 8  # of the step between categories, which leaves a clear gap
SPARSE_COLUMNS = 16  # sparse columns; more share as much noise, which would otherwise drown them


@dataclass(frozen=True)
class Quantisation:
    """Each array has an entry for each column."""

    width: ndarray  # 0 where the values stay as they are
    atom: ndarray  # the only value that is spread, or NaN for all
    whole: bool  # whether every column that varies is spread, so that copies of a row are chance

    def spread(self, rows: ndarray, rng: Generator) -> ndarray:
        """By up to a step each way, in a triangle. That joins the steps' densities by straight
        lines, where even noise would leave jumps that pass for the edges of clusters.
        """
        if not len(columns := np.flatnonzero(self.width)):
            return rows
        rows, values, atom = rows.copy(), rows[:, columns], self.atom[columns]
        shifts = rng.random(values.shape, np.float32)
        shifts -= rng.random(values.shape, np.float32)
        shifts *= self.width[columns].astype(np.float32)
        if not np.isnan(atom).all():
            shifts *= np.isnan(atom) | (values == atom)
        rows[:, columns] = values + shifts
        return rows


def find_quantisation(rows: ndarray, distinct: ndarray, recurring: bool) -> Quantisation:
    """`rows` are about a thousand of the sample, and `distinct` as many of its different ones.

    Rows are `recurring` if so many of them have copies that even a fine grid matters.
    """
    step, atom = np.zeros(rows.shape[1]), np.full(rows.shape[1], np.nan)
    early = np.sort(distinct[:: -(-len(distinct) // FIRST_LOOK)], axis=0)
    varying = (distinct != distinct[0]).any(axis=0)
    ties = np.count_nonzero(early[1:] == early[:-1], axis=0) / len(early)
    if not (tied := varying & (recurring | (ties > ATOM_SHARE / 2))).any():
        return Quantisation(step, atom, False)

    judged = rows[:: -(-len(rows) // JUDGED_ROWS)]
    d2, count = distances2(judged, rows), math.ceil(NEIGHBORHOOD * len(rows))
    nearest = np.argsort(d2, axis=1, kind="stable")[:, : count + 1]
    radius = np.sqrt(np.median(np.take_along_axis(d2, nearest[:, -1:], 1)))
    finest = 0 if recurring else radius * max(FINE_STEP, RESOLVING_ROWS / len(rows))
    few, counted = np.zeros((2, len(step)), bool)
    alone = recurring and varying.sum() == 1
    for column in np.flatnonzero(tied & (np.ptp(distinct, axis=0) > finest)).tolist():
        step[column], atom[column], few[column], counted[column] = _step(
            rows[:, column], distinct[:, column], alone
        )
    step[step < finest] = 0
    whole = bool(step[varying].all())

    # Levels between which no neighbours pass are clusters, and keep narrow steps.
    chosen, variance = np.flatnonzero(step), rows.var(axis=0, dtype=float)
    values, gaps2 = rows[:, chosen].astype(float), np.zeros(len(step))
    for neighbors in nearest.T:
        gaps2[chosen] += np.square(values[neighbors] - judged[:, chosen]).mean(axis=0) / count
    passed = gaps2 >= CROSSING * np.minimum(step**2, 2 * variance)
    passed &= step <= COARSE_STEP * radius
    full = passed | counted | (whole & ~few & np.isnan(atom))
    width = np.where(full, step, step * NARROW_STEP * whole)
    sparse = step**2 / 6 > variance  # the noise would vary more than the column does
    width[sparse] *= min(1, math.sqrt(SPARSE_COLUMNS / max(sparse.sum(), 1)))
    return Quantisation(width, atom, whole)


def _step(column: ndarray, distinct: ndarray, alone: bool) -> tuple[float, float, bool, bool]:
    """The width of a column's steps or 0, its atom, whether it has only a few values, and whether
    they run on into each other, as counts do. If it is `alone`, no other column shows its ties.
    """
    values, ties = np.unique(distinct, return_counts=True)
    gaps = np.diff(values.astype(float))
    few, even = len(values) <= MAX_CATEGORIES, np.median(gaps) < 1.5 * gaps.min()
    repeating = 2 * len(values) <= len(distinct)
    if (repeating and np.mean(ties == 1) < 0.5) or ((repeating or alone) and (even or few)):
        places = np.searchsorted(values, column).clip(max=len(gaps))
        shares = np.bincount(places, minlength=len(values)) / len(column)
        tails = len(values) > 2 and min(shares[0], shares[-1]) < TAIL_SHARE
        return _widest_step(gaps, shares) if tails else gaps.min(), np.nan, few, tails
    if ties.max() < max(ATOM_SHARE * len(distinct), sizing.MIN_CLUSTER):
        return 0, np.nan, False, False
    atom = values[ties.argmax()]
    near, usual = np.quantile(np.abs(distinct[distinct != atom] - atom), [TAIL_SHARE, 0.5])
    return usual, atom, False, near < usual / 2


def _widest_step(gaps: ndarray, shares: ndarray) -> float:
    """Of a grid whose steps may change, but less than by a missing value, as log counts' do."""
    beside = np.minimum(np.append(np.inf, gaps[:-1]), np.append(gaps[1:], np.inf))
    common = np.maximum(shares[:-1], shares[1:]) >= TAIL_SHARE
    return gaps[common & (gaps < 1.8 * beside)].max(initial=gaps.min())
