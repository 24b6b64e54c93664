"""Warns of columns that would decide the clusters by themselves."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy import ndarray

log = logging.getLogger(__name__)

LEAST_ROWS = 12
DOMINANT = 0.95  # of the variance


def advise(rows: ndarray, names: Sequence[str], scaled: bool) -> None:
    """`rows` are some of the input's, in its order."""
    if len(rows) < LEAST_ROWS or len(names) < 2:
        return
    steps = np.diff(rows, axis=0)
    monotonic = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
    counting = monotonic & (rows == np.floor(rows)).all(axis=0)
    for position in np.flatnonzero(counting)[:3]:
        log.warning(
            "column %r looks like a row number or an ID, and would shape the clusters; "
            "give it as --id-column, or --exclude it",
            names[position],
        )
    variance = rows.var(axis=0)
    widest = int(variance.argmax())
    if not scaled and not counting[widest] and variance[widest] > DOMINANT * variance.sum():
        log.warning(
            "column %r holds %.1f%% of the variance, so it alone decides the clusters; "
            "unless that is meant, add --scale standard, or --exclude it",
            names[widest],
            100 * variance[widest] / variance.sum(),
        )
