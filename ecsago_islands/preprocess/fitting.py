"""Fits the preparation to the rows of a run, and warns of columns that may mislead it."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray

from ..config import Config
from ..parallel.memory_needs import principal_sample
from ..parallel.rows import Partition
from ..readers.table.columns import listing
from ..readers.table.record import Table
from ..readers.table.sparse import SparseRows, row_values, sample_scaling
from ..readers.table.stored import on_gpu
from ..utils.errors import InputError
from ..utils.threads import serial_blas
from .advice import advise, advise_on_counts
from .cleaning import LARGEST_VALUE, SKIPPED, cleaned
from .cofactors import arcsinh, cofactors_of, warn_of_split_peaks
from .features import compressed, directions, shortened
from .preparation import Preparation
from .prepared import Prepared
from .principal import PrincipalAxes, fit_axes, projected
from .sentinels import warn_of_codes
from .statistics import ColumnStatistics, column_statistics

log = logging.getLogger(__name__)

EXTENT_BITS = 30  # the widest prepared column spans about 2^30
PREVIEW_ROWS, PREVIEW_VALUES, MIN_PREVIEW = 4000, 1 << 19, 100

# From some prepared rows and the names of their columns, the axes along which to shrink all rows.
FindAxes = Callable[[ndarray, Sequence[str]], ndarray]


@dataclass(frozen=True)
class TrainingRows(Prepared):
    """The rows that the preparation was fitted to."""

    diagonal2: float  # of their bounding box, once prepared
    preview: ndarray  # a few thousand from all shards, prepared, for the silhouette and the report


def fit_preparation(
    table: Table, config: Config, partition: Partition, find_axes: FindAxes | None = None
) -> TrainingRows:
    """Every rank calls this. Each reads only its part, and all find the same preparation."""
    first, labels = table.share(partition.index, partition.count)[0], table.schema.labels
    with partition.collective_errors():
        cofactor = cofactors_of(config.arcsinh, table)
    found, steps = cleaned(table, config, partition)
    dtype, constant = table.values.dtype, np.zeros(table.shape[1], bool)
    if dense := not isinstance(table.values, SparseRows):
        warn_of_codes(found, labels, "none" if config.arcsinh else config.scale)
        if (constant := found.only_rounding(dtype)).any():
            shown = listing([labels[i] for i in np.flatnonzero(constant)])
            log.info("column %s varies only by rounding, so it counts as constant", shown)
    if config.arcsinh:
        if dense:
            warn_of_split_peaks(found.probe, cofactor, labels)
            low, high = arcsinh(np.array([found.low, found.high]), cofactor)
            found = replace(found, low=low, high=high)
        found = replace(found, values=compressed(found.values, cofactor))
        steps["cofactor"] = cofactor
    probe = np.where(constant, 0, found.probe) if dense else np.empty(0)

    if config.components:
        steps["principal"] = principal = _principal_axes(found, config, constant, dtype)
        values = projected(found.values, principal, partition.device.gpu_if_used)
        found, labels = column_statistics(values, partition), principal.names
        dtype, constant = values.dtype, np.zeros(len(labels), bool)
    origin, scale = found.scaling("none" if config.components else config.scale, dtype)

    if config.metric == "cosine":
        if config.scale != "none" and not config.components:
            scale = np.where(constant, np.maximum(np.abs(found.middle), 1), scale)
        steps |= {"origin": origin, "spread": scale}
        complete = found.usable
        found = column_statistics(directions(found.values, origin, scale), partition)
        with partition.collective_errors():
            if not found.usable:
                raise InputError(f"every row of {table.source} is zero, so none has a direction")
        if zeros := complete - found.usable:
            log.warning(f"{zeros:,} rows are zero, so have no direction and are labelled {SKIPPED}")
        constant, scale = found.only_rounding(dtype), np.ones(len(scale))

    preparation, preview = _fitted(found, scale, constant, steps)
    if find_axes:
        axes = partition.comm.on_root(lambda: find_axes(preview, labels))
        if len(axes):
            found = column_statistics(shortened(found.values, axes, scale), partition)
            preparation, preview = _fitted(found, scale, constant, steps | {"axes": axes})
    advise(probe, table.schema.labels, scaled=config.scale != "none" or len(preparation.axes) > 0)
    low, high = preparation.apply(found.low), preparation.apply(found.high)
    return TrainingRows(
        first,
        found.values,
        found.skipped,
        preparation,
        on_gpu(table.values),
        diagonal2=float(np.square(high - low).sum()),
        preview=preview,
    )


def _principal_axes(
    found: ColumnStatistics, config: Config, constant: ndarray, dtype: np.dtype
) -> PrincipalAxes:
    """Of the scaled columns. For cosine they pass through the origin, to keep rows' directions."""
    count, values = config.components or 0, found.values
    rows: Any = found.drawn(principal_sample(values.shape[1], row_values(values), count))
    if isinstance(values, SparseRows):
        origin, spread = sample_scaling(rows, config.scale)
        if (config.scale, config.metric, config.arcsinh) == ("none", "euclidean", None):
            advise_on_counts(rows.data)
    else:
        origin, spread = found.scaling(config.scale, dtype)
        if config.scale != "none":
            spread = np.where(constant, np.maximum(np.abs(found.middle), 1), spread)
    through, drawn = origin if config.metric == "cosine" else None, rows.shape[0]
    with serial_blas():
        principal = found.partition.comm.on_root(lambda: fit_axes(rows, count, spread, through))
    kept = principal.explained.sum()
    log.info(f"the principal components keep {kept:.0%} of the variance in {drawn:,} rows")
    return principal


def _fitted(
    found: ColumnStatistics, scale: ndarray, constant: ndarray, steps: dict[str, Any]
) -> tuple[Preparation, ndarray]:
    """The preparation that ends the `steps`, and a few thousand rows that it has prepared."""
    shift, widths = found.middle, np.where(constant, 0, found.high - found.low) / scale
    widest = max(widths.max(), 1 / LARGEST_VALUE) if widths.any() else 1.0
    unit = math.ldexp(1, math.frexp(widest)[1] - EXTENT_BITS)
    preparation = Preparation(shift, scale, unit, constant=np.flatnonzero(constant), **steps)
    preview = found.drawn(min(PREVIEW_ROWS, max(MIN_PREVIEW, PREVIEW_VALUES // len(shift))))
    return preparation, preparation.write(preview, np.empty(preview.shape, np.float32))
