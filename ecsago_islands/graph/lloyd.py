"""The step of k-means that moves centres to the means of their rows."""

import numpy as np
from numpy import ndarray

from ..backends.groups import group_sums
from ..backends.passes import HeldRows
from ..utils.geometry import squared_norms

ROUNDING = 1e-4  # of the mean d² before a move; what it leaves below this is the error of float32
CACHED_VALUES = 1 << 17  # of the moves, which are measured a block at a time


def moved(rows: HeldRows, centers: ndarray, owner: ndarray, d2: ndarray) -> tuple[ndarray, ndarray]:
    """The new centres, and the mean d² of their rows from them. A row has one `owner` or several,
    at the given d². A centre that has no rows stays where it is.
    """
    sizes, squares = group_sums(owner, d2, len(centers))
    means = rows.group_means(owner, len(centers))
    means[sizes == 0] = centers[sizes == 0]
    before, blocks = squares / np.maximum(sizes, 1), 1 + means.size // CACHED_VALUES
    pairs = zip(np.array_split(means, blocks), np.array_split(centers, blocks), strict=True)
    sigma2 = before - np.concatenate([squared_norms(new - old) for new, old in pairs])
    return means, sigma2 * (sigma2 > ROUNDING * before)
