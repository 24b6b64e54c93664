"""The arcsinh transform, which is linear near zero and logarithmic beyond its cofactor."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
from numpy import ndarray

from ..config import OTHER_COLUMNS, nearest_name
from ..readers.table.columns import listing
from ..readers.table.record import Table
from ..readers.table.stored import beside
from ..utils.errors import InputError

log = logging.getLogger(__name__)

# A normal peak at zero becomes two once its deviation exceeds the cofactor. When the median of
# its negative half is this many cofactors, the dip between them is half their height.
SPLITTING = 2.0
LEAST_NEGATIVE = 0.05  # of the rows, and at least 20
DEVIATION = 1.5  # of a normal peak, over the median of one half


def arcsinh(values: ndarray, cofactor: float | ndarray) -> ndarray:
    """As float64. A cofactor of 0 leaves its column as it is."""
    cofactor, block = np.asarray(cofactor), values.astype(float, order="C")
    with np.errstate(over="ignore"):
        block /= beside(np.where(cofactor, cofactor, 1), block)
    if cofactor.all():
        return np.arcsinh(block, out=block)
    return np.where(beside(cofactor, block), np.arcsinh(block), block)


def sinh(values: ndarray, cofactor: float | ndarray) -> ndarray:
    """Undoes `arcsinh`."""
    if not np.any(cofactor):
        return values
    return np.where(cofactor, cofactor * np.sinh(np.where(cofactor, values, 0)), values)


def cofactors_of(
    given: float | Sequence[float] | Mapping[str, float] | None, table: Table
) -> float | ndarray:
    """One for all of the table's columns, or one for each."""
    labels = table.schema.labels
    if isinstance(given, Sequence):
        if len(given) != len(labels):
            raise InputError(
                f"arcsinh has {len(given):,} cofactors, and there are {len(labels):,} columns "
                f"to cluster: {listing(labels)}"
            )
        return np.array(given)
    if not isinstance(given, Mapping):
        return given or 0.0
    found, columns = np.full(len(labels), given.get(OTHER_COLUMNS, 0.0)), np.array(labels)
    for name, cofactor in given.items():
        label = name if name in labels else table.aliases.get(name, name)
        own = (columns == label) | np.char.startswith(columns, f"{label}[")
        if name != OTHER_COLUMNS and not own.any():
            raise InputError(
                f"arcsinh names {name!r}, which is no clustered column of {table.source}; "
                f"the nearest is {nearest_name(name, [*labels, *table.aliases])!r}"
            )
        found[own] = cofactor
    if not found.all():
        log.warning(
            "column %s has no cofactor, so it stays linear and may outweigh the others; a number "
            "with no name, or in Python the name %r, gives the rest one",
            *(listing(columns[found == 0].tolist()), OTHER_COLUMNS),
        )
    return found


def warn_of_split_peaks(rows: ndarray, cofactor: float | ndarray, labels: Sequence[str]) -> None:
    """`rows` are some of the input's, before the arcsinh."""
    cofactors, better = np.broadcast_to(cofactor, len(labels)), {}
    negative = np.count_nonzero(rows < 0, axis=0) >= max(LEAST_NEGATIVE * len(rows), 20)
    for i in np.flatnonzero(negative & (cofactors > 0)).tolist():
        column = rows[:, i]
        width = -np.median(column[column < 0])
        # One peak across zero is as dense there as at its side; a negative cluster is not.
        middle, side = (np.count_nonzero(abs(column - at) < width / 2) for at in (0, -width))
        if width > SPLITTING * cofactors[i] and 2 * middle > side:
            better[labels[i]] = float(f"{DEVIATION * width:.2g}")
    if better:
        log.warning(
            "the cofactor is too small for column %s: it splits the negative peak in two, which "
            "makes false clusters. Give these their own in --arcsinh, such as %s",
            *(listing(list(better)), ",".join(f"{name}={x:.10g}" for name, x in better.items())),
        )
