"""Removes the prototypes that the rows do not pay for. It needs no pass of its own."""

import math
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..backends.passes import Contacts
from ..search.operators import squared_norms
from .parameters import Fit, likelihood

LEAST_ROWS = 3.0
CRUMBS = 0.25  # gathering up to this share of its own rows leaves a prototype much as it was


def price(columns: int, mass: float) -> float:
    """What a prototype must earn, per log of its rows: half as much again as BIC asks, and more.

    Merging a pair loses likelihood that the neighbours would win back in later rounds. That loss
    grows with the rows in a ball, and without the second term it would keep one blob in pieces.
    """
    return 1.5 * (columns + 2) / 2 + max(mass - 8, 0) / 8


def merging_loss(fit: Fit, a: ndarray, b: ndarray, entropy: ndarray) -> ndarray:
    """The likelihood that each pair would lose as one prototype, to be set against the price."""
    rows, variance = fit.rows, fit.variance
    joint = rows[a] + rows[b]
    between = rows[a] * rows[b] / joint * squared_norms(fit.centers[a] - fit.centers[b])
    merged = (rows[a] * variance[a] + rows[b] * variance[b] + between / fit.columns) / joint
    own = likelihood(rows, variance, fit.columns)
    loss = own[a] + own[b] + entropy - likelihood(joint, merged, fit.columns)
    # By the smaller of the two, so that a wide prototype does not find small ones cheap.
    return loss / _log_rows(np.minimum(rows[a], rows[b]))


def _log_rows(rows: ndarray) -> ndarray:
    return np.log(np.maximum(2 * rows, 8))


def prune(fit: Fit, contacts: Contacts, price: float) -> Fit:
    """Merge pairs, or hand prototypes to the background, cheapest first."""
    count, rows = len(fit.rows), fit.rows
    real = contacts.second < count
    a, b = contacts.first[real], contacts.second[real]
    loss = merging_loss(fit, a, b, contacts.entropy[real])
    if fit.stray:
        own = likelihood(rows, fit.variance, fit.columns)
        overlap = np.bincount(contacts.first[~real], contacts.entropy[~real], count)
        grown = (fit.stray + rows) * np.log(fit.stray + rows) - fit.stray * math.log(fit.stray)
        loss = np.append(loss, (own + overlap - grown + rows * fit.log_volume) / _log_rows(rows))
        a, b = np.append(a, np.arange(count)), np.append(b, np.full(count, count))
    cheap = np.flatnonzero(loss < price)
    cheap = cheap[np.argsort(loss[cheap], kind="stable")]
    return _merged(fit, a[cheap].tolist(), b[cheap].tolist())


def _merged(fit: Fit, first: list[int], second: list[int]) -> Fit:
    """Merge pairs in order. A prototype takes part once, unless it only gathers crumbs."""
    count, stray = len(fit.rows), fit.stray
    before, target = fit.rows.tolist(), list(range(count))
    gained = [0.0] * count
    for i, j in zip(first, second, strict=True):
        if j == count:
            if not gained[i]:
                stray, target[i], gained[i] = stray + before[i], count, math.inf
            continue
        large, small = (i, j) if before[i] >= before[j] else (j, i)
        crumb = gained[large] + before[small] <= CRUMBS * before[large]
        if not gained[small] and (crumb or not gained[large]):
            target[small], gained[small] = large, math.inf
            gained[large] += before[small]

    home = np.array(target)
    moved = np.flatnonzero((home != np.arange(count)) & (home < count))
    to, weight = home[moved], fit.rows[moved]
    rows, gap = fit.rows + np.bincount(to, weight, count), fit.centers[moved] - fit.centers[to]
    step = np.zeros_like(fit.centers)
    np.add.at(step, to, gap * (weight / rows[to])[:, None])
    spread = weight * (fit.variance[moved] + squared_norms(gap) / fit.columns)
    variance = (fit.rows * fit.variance + np.bincount(to, spread, count)) / rows
    variance -= squared_norms(step) / fit.columns
    kept = (home == np.arange(count)) & (rows >= min(LEAST_ROWS, rows.max()))
    merged = replace(fit, centers=fit.centers + step, variance=variance, rows=rows, stray=stray)
    return merged.keeping(kept)
