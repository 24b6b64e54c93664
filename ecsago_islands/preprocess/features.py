"""What may be done to a row before distances are taken. Each is a view, worked out when read."""

import numpy as np
from numpy import ndarray

from .stored import StoredRows, Values, beside


def filled(values: Values, medians: ndarray) -> Values:
    def read(start: int, stop: int) -> ndarray:
        block = values[start:stop]
        return np.where(np.isfinite(block), block, beside(medians, block))

    return StoredRows(read, values.shape, np.dtype(float))


def directions(values: Values, origin: ndarray, spread: ndarray) -> Values:
    """Each row of (value - origin) / spread at unit length. A zero row has none, and is NaN."""

    def read(start: int, stop: int) -> ndarray:
        block = values[start:stop]
        with np.errstate(all="ignore"):
            block = (block - beside(origin, block)) / beside(spread, block)
            block /= np.abs(block).max(axis=1, keepdims=True)  # or the squares could overflow
            block /= np.sqrt((block * block).sum(axis=1, keepdims=True))
        return block

    return StoredRows(read, values.shape, np.dtype(float))
