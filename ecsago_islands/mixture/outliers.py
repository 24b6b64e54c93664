"""How far from its prototype a row may lie, before it is far from all that was fitted."""

import numpy as np
from numpy import ndarray

TAIL = 0.99  # of the fitted rows lie within the distance that the fence is measured from
LEAST_MARGIN = 1.1  # over that, where many columns make all distances alike
FLOAT32 = np.finfo(np.float32)


def fence(ratios: ndarray) -> float:
    """As far beyond the fitted rows' tail as that lies beyond their median, by ratio. That passes
    about one in a million rows of a Gaussian, and fewer in under 30 columns.

    `ratios` are their d², each over what is usual at its prototype.
    """
    if not len(ratios) or not (median := float(np.median(ratios))):
        return np.inf
    tail = float(np.quantile(ratios, TAIL))
    return tail * max(tail / median, LEAST_MARGIN)


def as_far2(d2: ndarray) -> ndarray:
    """Positive and finite in float32, as a `Descent` needs it."""
    return np.clip(d2, FLOAT32.tiny, FLOAT32.max).astype(np.float32)
