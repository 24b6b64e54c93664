"""Recognises noise that does not fill the rows' box, and that MDE took for a wide prototype.

Left as a prototype, it would be a cluster, or a bridge between the clusters that stand on it.
"""

import math
from dataclasses import replace

import numpy as np

from ..search.operators import squared_norms
from .parameters import Fit

CENTRED = 3.0  # its deviations, at most, from the mean of the other rows


def without_backdrop(fit: Fit) -> Fit | None:
    """Make background of the prototypes that lie over all other rows and are wider than those
    together. Returns None if there is none.
    """
    order = np.argsort(-fit.variance, kind="stable")
    count = 0
    while count < len(order) - 2 and _underlies(fit.keeping(order[count:])):
        count += 1
    if not count:
        return None
    backdrop = fit.keeping(order[:count])
    # An even density over a cube of this width is the Gaussian's at its typical row.
    width = math.sqrt(2 * math.pi * math.e * backdrop.typical_variance)
    background = replace(fit.background, widths=width * (fit.background.widths > 0))
    rest = fit.keeping(np.sort(order[count:]))
    return replace(rest, stray=fit.stray + backdrop.rows.sum(), background=background)


def _underlies(fit: Fit) -> bool:
    """Whether the first prototype is a backdrop to the others."""
    centers, rows = fit.centers[1:], fit.rows[1:]
    mean = np.average(centers, 0, rows)
    spread = np.average(fit.variance[1:] + squared_norms(centers - mean) / fit.columns, 0, rows)
    offset2 = squared_norms(fit.centers[0] - mean)
    return bool(fit.variance[0] > max(spread, offset2 / CENTRED**2))
