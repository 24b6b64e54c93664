"""Warns of columns that would decide the clusters by themselves."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy import ndarray

log = logging.getLogger(__name__)

LEAST_ROWS = 12
LARGE_COUNT = 30
DOMINANT = 0.95  # of the variance
UNLIKE_UNITS = (
    100.0  # times the deviation of a quarter of the columns, which then count for nothing
)


def advise(rows: ndarray, names: Sequence[str], scaled: bool) -> None:
    """`rows` are some of the input's, in its order."""
    if len(rows) < LEAST_ROWS or len(names) < 2:
        return
    counting = (rows[:LEAST_ROWS] == np.floor(rows[:LEAST_ROWS])).all(axis=0)
    suspects = rows[:, counting]
    steps = np.diff(suspects, axis=0)
    monotonic = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
    counting[counting] = monotonic & (suspects == np.floor(suspects)).all(axis=0)
    for position in np.flatnonzero(counting)[:3]:
        log.warning(
            "column %r looks like a row number or an ID, and would shape the clusters; "
            "give it as --id-column, or --exclude it",
            names[position],
        )
    variance = rows.var(axis=0)
    widest = int(variance.argmax())
    if scaled or counting[widest] or not variance.any():
        return
    narrow = np.quantile(variance[variance > 0], 0.25, method="lower")
    if variance[widest] > DOMINANT * variance.sum():
        log.warning(
            "column %r holds %.1f%% of the variance, so it alone decides the clusters; "
            "unless that is meant, add --scale standard, or --exclude it",
            names[widest],
            100 * variance[widest] / variance.sum(),
        )
    elif variance[widest] > UNLIKE_UNITS**2 * narrow:
        log.warning(
            "the columns seem to be in very different units: %r varies %.0f times as much as %r, "
            "which so counts for next to nothing; unless that is meant, add --scale standard",
            names[widest],
            np.sqrt(variance[widest] / narrow),
            names[int(np.flatnonzero(variance == narrow)[0])],
        )


def advise_on_counts(stored: ndarray) -> None:
    """`stored` are the values of some sparse rows, which are to be clustered as they are."""
    if stored.max(initial=0) >= LARGE_COUNT and (stored == np.abs(np.floor(stored))).all():
        log.warning(
            "the values look like raw counts, so the largest and the rows' totals decide the "
            "clusters; unless that is meant, normalise them, or add --arcsinh 1 --metric cosine"
        )
