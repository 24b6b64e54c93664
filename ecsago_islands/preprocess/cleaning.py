"""Missing values: which there are, and whether their rows are skipped, filled or refused."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from ..config import Config
from ..parallel.rows import Partition
from ..readers.table.columns import listing
from ..readers.table.record import Table
from ..readers.table.sparse import SparseRows, densified, peaks
from ..readers.table.stored import Values, pick
from ..utils.errors import InputError
from .blocks import extent_of
from .features import filled, masked
from .sentinels import fill_limits
from .statistics import ColumnStatistics, column_medians, column_statistics

log = logging.getLogger(__name__)

SKIPPED = -2
LARGEST_VALUE = 1e140


def cleaned(
    table: Table, config: Config, partition: Partition
) -> tuple[ColumnStatistics, dict[str, Any]]:
    """This rank's shard, and the codes, limits and medians that were applied to it. Every rank
    calls this.
    """
    first, values = table.share(partition.index, partition.count)
    labels, missing = table.schema.labels, config.missing
    steps = {"codes": np.array(config.missing_values or (), float), "limits": np.empty(0)}
    if isinstance(values, SparseRows) and 0 in steps["codes"]:
        with partition.collective_errors():
            raise InputError(f"{table.source} is sparse, so 0 cannot stand for a missing value")
    found, steps["medians"] = _completed(masked(values, **steps), labels, missing, partition)
    if len(limits := fill_limits(found, labels)):
        values, steps["limits"] = masked(values, steps["codes"], limits), limits
        found, steps["medians"] = _completed(values, labels, missing, partition)
        if not found.usable and missing == "skip":
            log.warning("that leaves no whole row, so missing values take their column's median")
            found, steps["medians"] = _completed(values, labels, "median", partition)
    _check(found, table, first, missing)
    return found, steps


def check_complete(table: Table, values: Values, first: int) -> None:
    """For --missing error, on the table's masked `values`, which start at `first` in the input."""
    if len(skipped := extent_of(peaks(values)).skipped):
        raise _incomplete(table.source, _first_missing(values, skipped, table, first))


def _completed(
    values: Values, labels: Sequence[str], missing: str, partition: Partition
) -> tuple[ColumnStatistics, ndarray]:
    """The statistics once the rule for `missing` values is applied, and its medians."""
    if missing != "median":
        return column_statistics(values, partition), np.empty(0)
    medians = column_medians(values, partition)
    with partition.collective_errors():
        if unseen := [labels[i] for i in np.flatnonzero(np.isnan(medians)).tolist()]:
            raise InputError(f"column {listing(unseen)} has too few values for a median")
    return column_statistics(filled(values, medians), partition), medians


def _check(found: ColumnStatistics, table: Table, first: int, missing: str) -> None:
    partition = found.partition
    gap = next(
        filter(
            None, partition.allgather(_first_missing(found.values, found.skipped, table, first))
        ),
        "",
    )
    with partition.collective_errors():
        if gap and missing == "error":
            raise _incomplete(table.source, gap)
        if not found.usable:
            raise InputError(
                f"every row of {table.source} has a missing or infinite value, the first in {gap}; "
                "--exclude such a column, or add --missing median"
            )
        if max(-found.low.min(), found.high.max()) > LARGEST_VALUE:
            raise InputError(f"{table.source} has values beyond {LARGEST_VALUE:g}; rescale it")
    if gap:
        log.warning(
            f"{table.shape[0] - found.usable:,} rows have missing or infinite values, the first in "
            f"{gap}. They are labelled {SKIPPED}; --missing median would keep them"
        )


def _first_missing(values: Values, skipped: ndarray, table: Table, first: int) -> str:
    """Where the first missing or infinite value is, if there is one."""
    if not len(skipped):
        return ""
    values = densified(values) if isinstance(values, SparseRows) else values
    column = int(np.isfinite(pick(values, skipped[:1])).argmin())
    return f"row {first + skipped[0] + 1:,}, column {table.schema.labels[column]!r}"


def _incomplete(source: str, gap: str) -> InputError:
    return InputError(f"{source} has a missing or infinite value in {gap}; see --missing")
