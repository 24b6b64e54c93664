"""Finds the columns that vary only by rounding, as 0.3 and 0.1 + 0.2 do."""

import numpy as np
from numpy import ndarray

JUDGED_VALUES = 32  # of a column, to tell whether it was once float32
# Steps of its type by which a sum may be off. In a coarse type, a few steps may be meant.
ROUNDING_STEPS = {"float16": 2, "float32": 8, "float64": 16}
RESIDUE = 1e-4  # float32 leaves less than this when numbers of up to a few hundred cancel
RESIDUE_BITS = 8  # most such remainders need no more, and hardly any measurement needs so few


def rounding_width(rows: ndarray, low: ndarray, high: ndarray, dtype: np.dtype) -> ndarray:
    """How far rounding alone could part each column's `low` and `high`.

    `rows` are some of the input's, as float64, and `dtype` is the type that they came in.
    """
    if dtype.kind != "f":
        return np.zeros(len(low))
    size, kind = np.maximum(-low, high), f"float{8 * min(dtype.itemsize, 8)}"
    width = _tolerance(kind) * size
    # Text, and a table of mixed types, deliver float32 columns as float64.
    single = _tolerance("float32") * size
    for column in np.flatnonzero((high - low > width) & (high - low <= single)):
        if _were_float32(np.append(rows[:JUDGED_VALUES, column], [low[column], high[column]])):
            width[column] = single[column]
    # Whole numbers are exact for as long as the type holds them all.
    exact = (low == np.floor(low)) & (high == np.floor(high)) & (high > low)
    return np.where(exact & (size * float(np.finfo(kind).eps) < 2), 0, width)


def residues(rows: ndarray, low: ndarray, high: ndarray) -> ndarray:
    """Which columns are zero but for rounding, as a + b - a - b is.

    They are tiny beside the others, like a column in small units, but have only a few bits.
    """
    size = np.maximum(-low, high)
    tiny = (low <= 0) & (high >= 0) & (size < RESIDUE * min(size.max(), 1))
    digits = np.ldexp(np.frexp(rows[:, tiny])[0], RESIDUE_BITS)
    short, filled = (digits == np.floor(digits)) & (digits != 0), digits != 0
    tiny[tiny] = 2 * short.sum(axis=0) > filled.sum(axis=0)
    return tiny


def _tolerance(kind: str) -> float:
    return ROUNDING_STEPS[kind] * float(np.finfo(kind).eps)


def _were_float32(values: ndarray) -> bool:
    """Whether each is a float32, or the shortest text of one, and not all are whole."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    same = (single == values) | (single.astype(str).astype(float) == values)
    return bool(same.all() and (values != np.floor(values)).any())
