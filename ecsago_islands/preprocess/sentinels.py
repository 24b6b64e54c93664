"""Finds numbers that stand for a missing value. Every rank makes the same calls.

A fill value, such as 1e20, is too large to be anything else, and counts as missing. A code such as
-9999 might be meant, so it only gets a notice.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..readers.table.columns import listing
from ..readers.table.sparse import SparseRows, peaks
from .statistics import ColumnStatistics

log = logging.getLogger(__name__)

MAX_NOTICES = 3
LEAST_FILL = 2e9  # just under int32's extreme; a smaller number may well be meant
FILL_RATIO = 1e6  # to a column's other values, more than even a heavy tail leaps
MAX_SENTINELS = 3  # different ones at each end of a column; more are data
CODE_DISTANCE = 3.0  # widths of the other values; nearer, a value is just one more level
RARE_CODE_DISTANCE = 10.0  # from which a rare value is worth a pass to see whether it recurs
FLATTENING_DISTANCE = 100.0  # a value so far out leaves the others under 1% of the range


def fill_limits(found: ColumnStatistics, names: Sequence[str]) -> ndarray:
    """For each column, the magnitude from which a value is a fill value. Empty if there is none.

    Sparse rows are judged as one column.
    """
    if isinstance(found.values, SparseRows):
        return fill_limits(replace(found, values=peaks(found.values)), ()).repeat(len(names))
    ordinary = np.maximum(-found.low, found.high)
    if not found.usable or ordinary.max() < LEAST_FILL:
        return np.empty(0)
    largest = ordinary.copy()
    for column in np.flatnonzero(largest >= LEAST_FILL).tolist():
        sizes = np.unique(np.abs(_with_extremes(found, column)))[-MAX_SENTINELS - 1 :]
        leaps = (sizes[1:] >= LEAST_FILL) & (sizes[1:] / FILL_RATIO >= sizes[:-1])
        if leaps.any():
            ordinary[column] = sizes[leaps.argmax()]
    # A column of zeros and one large value is judged by the other columns.
    ordinary[ordinary == 0] = ordinary.max()
    with np.errstate(over="ignore"):
        limits = np.maximum(FILL_RATIO * ordinary, LEAST_FILL)
    if not ordinary.any() or not (filled := np.flatnonzero(largest >= limits)).size:
        return np.empty(0)
    log.warning(
        "%s holds fill values, such as one of size %.3g, which count as missing",
        f"column {listing([names[i] for i in filled.tolist()])}" if names else "the matrix",
        largest[filled[0]],
    )
    return limits


def warn_of_codes(found: ColumnStatistics, names: Sequence[str], scale: str) -> None:
    """Of values that recur far outside their column, and of single ones that set its scale."""
    ordered = found.ordered
    gaps = np.diff(ordered, axis=0)
    outer = np.maximum(ordered[0] - found.low, found.high - ordered[-1])
    widest = np.maximum(gaps.max(axis=0, initial=0), outer)
    # The codes on both sides, and the rest between them, leave only so many gaps.
    suspects = widest * 2 * (MAX_SENTINELS + 1) > found.high - found.low
    suspects &= gaps.any(axis=0) & ((np.count_nonzero(gaps, axis=0) > 1) | (outer > 0))
    # Where the outermost values all differ, those within them belong to the rest.
    ends = min(MAX_SENTINELS, len(gaps) // 2)
    differ = gaps[:ends].all(axis=0) & gaps[len(gaps) - ends :].all(axis=0)
    suspects &= ~differ | (widest >= CODE_DISTANCE * (ordered[-1 - ends] - ordered[ends]))

    codes: dict[float, list[str]] = {}
    rare = []
    for column in np.flatnonzero(suspects).tolist():
        for value, distance in _outlying(np.unique(_with_extremes(found, column))):
            copies = np.count_nonzero(ordered[:, column] == value)
            if abs(value) < 1 and 2 * copies > len(ordered):
                continue  # the zeros of a sparse column that has been standardised
            if copies > 1:
                codes.setdefault(value, []).append(names[column])
            elif distance >= RARE_CODE_DISTANCE:
                rare.append((column, value, distance))
    if rare:
        columns, values, _ = map(np.array, zip(*rare, strict=True))
        counts, wild = found.count(columns, values), []
        for column, value, distance in rare:
            if counts[values == value].sum() > 1:
                codes.setdefault(value, []).append(names[column])
            elif scale in ("standard", "minmax") and distance >= FLATTENING_DISTANCE:
                wild.append(names[column])
        if wild:
            log.warning(
                f"column {listing(wild)} has a value so far out that --scale {scale} flattens the "
                "others; use --scale robust, or give that value to --missing-values"
            )
    for value in list(codes)[:MAX_NOTICES]:
        shown = str(np.float32(value) if float(np.float32(value)) == value else value)
        shown = f"{value:.0f}" if value.is_integer() and abs(value) < 1e16 else shown
        log.warning(
            f"{shown} recurs far outside the other values of column {listing(codes[value])}; "
            f"if it stands for a missing value, add --missing-values {shown}"
        )


def _with_extremes(found: ColumnStatistics, column: int) -> ndarray:
    return np.append(found.ordered[:, column], [found.low[column], found.high[column]])


def _outlying(distinct: ndarray) -> list[tuple[float, float]]:
    """Those of a column's ascending values that lie far outside the rest, and how far, in widths of
    the rest. Zero is left out, as it is more often meant.
    """
    rest = distinct
    for below in range(MAX_SENTINELS + 1):
        for above in range(MAX_SENTINELS + 1):
            inner = distinct[below : max(len(distinct) - above, 0)]
            if below + above < len(inner) < len(rest):
                margin = CODE_DISTANCE * (inner[-1] - inner[0])
                near = (distinct > inner[0] - margin) & (distinct < inner[-1] + margin)
                rest = inner if np.count_nonzero(near) == len(inner) else rest
    far = distinct[((distinct < rest[0]) | (distinct > rest[-1])) & (distinct != 0)]
    with np.errstate(over="ignore"):
        distances = np.maximum(rest[0] - far, far - rest[-1]) / (rest[-1] - rest[0])
    return list(zip(far.tolist(), distances.tolist(), strict=True))
