"""MDE with a background: round Gaussians and a uniform density share the rows between them."""

import math
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..backends.passes import Contacts, Passes
from ..search.operators import squared_norms
from .background import Background
from .parameters import Fit, likelihood, weighted_median
from .pruning import prune

MOST_ROUNDS = 40
FIRST_PRUNING, BACKGROUND_CHECK, SETTLING = 2, 12, 4  # rounds
FIRST_STRAY_SHARE = 0.1
HARMLESS_STRAY_SHARE = 0.02
LEAST_CONTRAST = 3.0  # of the typical cluster's density to the background's
PRIOR_ROWS = 2.0  # a variance is pulled towards its neighbours' as if by this many rows
LEAST_VARIANCE = 2.0**-50  # keeps a cost finite in float32, as prepared rows span about 2^30
SETTLED = 1e-3  # a mean squared step, in variances, that no longer changes the answer


def first_fit(centers: ndarray, sigma2: ndarray, rows: int, background: Background) -> Fit:
    columns = int(np.count_nonzero(background.widths))
    shares = np.full(len(centers), (1 - FIRST_STRAY_SHARE) * rows / len(centers))
    stray = FIRST_STRAY_SHARE * rows
    variance = np.maximum(sigma2 / columns, LEAST_VARIANCE)
    return Fit(centers.astype(float), variance, shares, stray, columns, background)


def refine(backend: Passes, first: Fit, price: float) -> Fit:
    """Fit the prototypes to the rows, and `prune` them at `price`."""
    fit, quiet = first, 0
    for turn in range(1, MOST_ROUNDS + 1):
        before = fit
        fit, contacts = update(backend, fit)
        steps = squared_norms(fit.centers - before.centers) / fit.variance
        settled = np.average(steps, weights=fit.rows) < SETTLED
        if FIRST_PRUNING <= turn <= MOST_ROUNDS - SETTLING:
            fit = prune(fit, contacts, price)
        quiet = quiet + 1 if settled and len(fit.rows) == len(before.rows) else 0
        due = turn in (BACKGROUND_CHECK, MOST_ROUNDS - SETTLING) or quiet == 2 or not len(fit.rows)
        if fit.stray and due and not _is_noise(backend, fit):
            if fit.stray > HARMLESS_STRAY_SHARE * fit.rows.sum():  # it may hide sparse clusters
                return refine(backend, replace(first, stray=0.0), price)
            fit, quiet = replace(fit, stray=0.0), 0
        if quiet == 2:
            break
    return fit


def update(backend: Passes, fit: Fit) -> tuple[Fit, Contacts]:
    """One round. A prototype that draws no rows stays where it was, with next to no weight."""
    mixture = fit.mixture()
    sums = backend.mixture_sums(mixture)
    drew = sums.moments.weight > 1e-6
    rows = np.where(drew, sums.moments.weight, 1e-6)
    centers = np.where(drew[:, None], sums.moments.x / rows[:, None], fit.centers)
    spread = sums.moments.d2 - rows * squared_norms(centers - mixture.centers)
    variance = np.where(drew, np.maximum(spread, 0) / (rows * fit.columns), fit.variance)
    variance = np.maximum(variance, 1e-3 * np.minimum(fit.variance, fit.typical_variance))
    variance = np.maximum(variance, LEAST_VARIANCE)
    usual = _neighbours_mean(variance, sums.contacts)
    variance = (rows * variance + PRIOR_ROWS * usual) / (rows + PRIOR_ROWS)
    stray = float(sums.stray) if fit.stray else 0.0
    return replace(fit, centers=centers, variance=variance, rows=rows, stray=stray), sums.contacts


def _neighbours_mean(variance: ndarray, contacts: Contacts) -> ndarray:
    """The geometric mean of the variances that each prototype shares rows with, and its own."""
    real = contacts.second < len(variance)
    ends = np.concatenate([contacts.first[real], contacts.second[real]])
    others = np.concatenate([contacts.second[real], contacts.first[real]])
    touch, logs = np.tile(contacts.entropy[real], 2), np.log(variance)
    total = np.bincount(ends, touch * logs[others], len(logs)) + 0.1 * logs
    return np.exp(total / (np.bincount(ends, touch, len(logs)) + 0.1))


def _is_noise(backend: Passes, fit: Fit) -> bool:
    """Whether the clusters stand out from the background, and it fills the space between them."""
    if not len(fit.rows):
        return False
    level = math.log(fit.stray) - fit.log_volume
    gain = likelihood(fit.rows, fit.variance, fit.columns) - level * fit.rows
    bic = len(gain) * (fit.columns + 2) / 2 * math.log(fit.stray + fit.rows.sum())
    contrast = weighted_median(gain / fit.rows, fit.rows)
    stand_out = contrast > math.log(LEAST_CONTRAST) and gain.sum() > 2 * bic
    return stand_out and fit.background.is_there(backend, fit.mixture(), fit.stray)
