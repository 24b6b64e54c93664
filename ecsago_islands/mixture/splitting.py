"""Parts prototypes that cover several clusters.

In many columns, a row of a loose cluster lies nearer to a tight cluster's rows than to its fellows.
No ball then settles in it, and MDE may stretch one prototype over several such clusters.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ..backends.passes import Passes
from .em import update
from .parameters import Fit
from .pruning import LEAST_ROWS, merging_loss

WIDE = 16  # columns
USUAL_SPLITS, MOST_SPLITS = 4, 16
CLEAR = 4.0  # times the price, that a pair must earn after the usual splits
ROUNDS = 3  # each turns a pair of twins further towards the long axis of their rows


def split(backend: Passes, fit: Fit, price: float, rng: Generator) -> Fit:
    """Try every prototype as two, and keep the pairs that earn their price."""
    for turn in range(MOST_SPLITS if fit.columns > WIDE else 0):
        count = len(fit.rows)
        first = np.arange(count)
        step = rng.standard_normal(fit.centers.shape) * (fit.background.widths > 0)
        step *= np.sqrt(fit.variance / fit.columns)[:, None]
        twins = fit.keeping(np.tile(first, 2))
        twins = replace(
            twins, centers=twins.centers + np.vstack([step, -step]), rows=twins.rows / 2
        )
        for _ in range(ROUNDS):
            twins, contacts = update(backend, twins)

        paired = (contacts.second == contacts.first + count) & (contacts.first < count)
        entropy = np.bincount(contacts.first[paired], contacts.entropy[paired], count)
        asked = price if turn < USUAL_SPLITS else CLEAR * price
        earned = merging_loss(twins, first, first + count, entropy) >= asked
        earned &= twins.rows.reshape(2, count).min(axis=0) >= LEAST_ROWS
        if not earned.any():
            break
        fit = fit.keeping(~earned).joined(twins.keeping(np.tile(earned, 2)))
        fit = update(backend, fit)[0]
    return fit
