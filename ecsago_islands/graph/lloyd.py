"""The step of k-means that moves centres to the means of their rows."""

import numpy as np
from numpy import ndarray

from ..backends.passes import HeldRows
from ..utils.geometry import squared_norms

ROUNDING = 1e-4  # of the mean d² before a move; what it leaves below this is the error of float32


def moved(rows: HeldRows, centers: ndarray, owner: ndarray, d2: ndarray) -> tuple[ndarray, ndarray]:
    """The new centres, and the mean d² of their rows from them. A row has one `owner` or several,
    at the given d². A centre that has no rows stays where it is.
    """
    sizes = np.bincount(owner.ravel(), minlength=len(centers))
    means = rows.group_means(owner, len(centers))
    means[sizes == 0] = centers[sizes == 0]
    before = np.bincount(owner.ravel(), d2.ravel(), len(centers)) / np.maximum(sizes, 1)
    sigma2 = before - squared_norms(means - centers)
    return means, sigma2 * (sigma2 > ROUNDING * before)
