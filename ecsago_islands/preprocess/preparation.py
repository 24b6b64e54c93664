"""Turns input values into the float32 rows that backends hold.

Rows are centred in float64 first, so that a large offset costs no precision, and scaled by a
power of two, so that squared distances stay well inside float32 whatever the units.
"""

import logging
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from ..backends.device import Device
from ..config import Config
from ..parallel.memory_needs import principal_sample
from ..parallel.rows import Partition
from ..readers.table.columns import listing
from ..readers.table.record import Table
from ..readers.table.sparse import SparseRows, densified, row_values, sample_scaling
from ..readers.table.stored import Values, beside, on_gpu, stretch, to_host
from ..utils.errors import InputError
from ..utils.jit import kernel
from ..utils.threads import serial_blas
from .advice import advise, advise_on_counts
from .blocks import as_floats, extent_of
from .cleaning import LARGEST_VALUE, SKIPPED, cleaned
from .cofactors import arcsinh, cofactors_of, sinh, warn_of_split_peaks
from .features import compressed, directions, filled, lengthened, masked, shortened
from .long_axes import long_axes, warn_of_long_axes
from .principal import PrincipalAxes, fit_axes, projected
from .sentinels import warn_of_codes
from .statistics import ColumnStatistics, column_statistics

log = logging.getLogger(__name__)

EXTENT_BITS = 30  # the widest prepared column spans about 2^30
FARTHEST = 2.0**50  # new rows beyond this are clipped, to keep their distances finite
PREVIEW_ROWS, PREVIEW_VALUES, MIN_PREVIEW = 4000, 1 << 19, 100


def _unused() -> ndarray:
    return np.empty(0)


@dataclass(frozen=True)
class Preparation:
    """prepared = (feature - shift) / (scale * unit). Each array is float64, one per column."""

    shift: ndarray
    scale: ndarray  # all ones unless the user asked for scaling
    unit: float
    medians: ndarray = field(default_factory=_unused)  # that stand in for missing values
    # For cosine, the features are the direction of (value - origin) / spread.
    origin: ndarray = field(default_factory=_unused)
    spread: ndarray = field(default_factory=_unused)
    # Before all else, these numbers are missing, and so is a magnitude from its column's limit on.
    codes: ndarray = field(default_factory=_unused)  # of any length
    limits: ndarray = field(default_factory=_unused)
    # The numbers of the columns that vary only by rounding. They are prepared as zero.
    constant: ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    axes: ndarray = field(default_factory=_unused)  # along which long clusters are `shortened`
    cofactor: float | ndarray = 0.0  # of the arcsinh, for all columns or for each; 0 for none
    # With these, the features are components, and only `medians` and `limits` are by input column.
    principal: PrincipalAxes | None = None

    @property
    def factor(self) -> ndarray:
        factor = 1 / (self.scale * self.unit)
        factor[self.constant] = 0
        return factor

    def masked(self, values: Values) -> Values:
        if isinstance(values, SparseRows) and (not self.principal or 0 in self.codes):
            values = densified(values)
        return masked(values, self.codes, self.limits)

    def features(self, values: Values, gpu: int | None = None) -> Values:
        """Any components are taken on that `gpu`, or on the one that holds the values."""
        held: Any = values
        gpu, values = held.device.id if on_gpu(held) else gpu, self.masked(values)
        values = filled(values, self.medians) if len(self.medians) else values
        values = compressed(values, self.cofactor) if np.any(self.cofactor) else values
        values = projected(values, self.principal, gpu) if self.principal else values
        values = shortened(values, self.axes, self.scale) if len(self.axes) else values
        return directions(values, self.origin, self.spread) if len(self.origin) else values

    def apply(self, features: ndarray) -> ndarray:
        return (features - beside(self.shift, features)) * beside(self.factor, features)

    def write(self, features: ndarray, out: ndarray) -> ndarray:
        """As `apply`, into the float32 `out`, and within FARTHEST."""
        if on_gpu(out):
            out[...] = self.apply(features).clip(-FARTHEST, FARTHEST)
        else:
            _transform(as_floats(features), self.shift, self.factor, out)
        return out

    def restore(self, points: ndarray) -> ndarray:
        """Prepared points in the input's units."""
        return sinh(self.restore_linear(points), self.cofactor)

    def restore_linear(self, points: ndarray) -> ndarray:
        """As `restore`, but with any arcsinh left on: the scale on which to compare and to draw."""
        points = self.restore_clustered(points)
        return self.principal.restore(points) if self.principal else points

    def restore_clustered(self, points: ndarray) -> ndarray:
        """As `restore_linear`, but any principal components stay the coordinates."""
        features = points * (self.scale * self.unit) + self.shift
        features = lengthened(features, self.axes, self.scale) if len(self.axes) else features
        return features * self.spread + self.origin if len(self.origin) else features


@dataclass(frozen=True)
class Prepared:
    """Usable rows. They are prepared as a backend copies them, and never held here."""

    first: int  # the input's row with which `values` starts
    values: Values  # as features
    skipped: ndarray  # those of its rows with a missing or infinite value, ascending
    preparation: Preparation
    on_gpu: bool

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values) - len(self.skipped), self.values.shape[1]

    def fill(self, start: int, out: ndarray) -> None:
        ends = np.array([start, start + len(out) - 1])
        before = np.searchsorted(self._usable_before, ends, "right")
        first, last = ends + before
        block = self.values[int(first) : int(last) + 1]
        if before[0] < before[1]:
            block = block[np.delete(np.arange(len(block)), self.skipped[slice(*before)] - first)]
        self.preparation.write(block, out)

    def gaps(self, start: int, stop: int) -> tuple[int, ndarray]:
        """Where usable rows start:stop begin in the input, and how many of them come before each
        skipped row there. Skipped rows go with the usable row before them, if there is one.
        """
        low, high = np.searchsorted(self._usable_before, [start or -1, stop], "right")
        return self.first + start + int(low), self._usable_before[low:high] - start

    def stretch(self, start: int, stop: int) -> "Prepared":
        """Those of the usable rows, with the skipped ones that go with them."""
        first, gaps = self.gaps(start, stop)
        offset = first - self.first
        values = stretch(self.values, offset, offset + stop - start + len(gaps))
        return Prepared(first, values, gaps + np.arange(len(gaps)), self.preparation, self.on_gpu)

    @cached_property
    def _usable_before(self) -> ndarray:
        return self.skipped - np.arange(len(self.skipped))


@dataclass(frozen=True)
class TrainingRows(Prepared):
    """The rows that the preparation was fitted to."""

    diagonal2: float  # of their bounding box, once prepared
    preview: ndarray  # a few thousand from all shards, prepared, for the silhouette and the report


def colocate(table: Table, device: Device) -> tuple[Table, Device]:
    """Rows on a GPU are worked on there, unless the backend is the CPU."""
    values: Any = table.values
    if on_gpu(values) and device.backend == "cuda":
        return table, replace(device, gpu=values.device.id)
    return replace(table, values=to_host(values)), device


def fit_preparation(table: Table, config: Config, partition: Partition) -> TrainingRows:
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
    probe = np.where(constant, 0, found.probe) if dense else _unused()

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
    if config.preset == "auto" and config.metric == "euclidean":
        axes = partition.comm.on_root(lambda: long_axes(preview))
        if len(axes):
            warn_of_long_axes(axes, labels, config)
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


def prepare(
    preparation: Preparation, table: Table, threads: int, gpu: int | None = None
) -> Prepared:
    """Treat new rows as the training rows were treated."""
    features = preparation.features(table.values, gpu)
    skipped = extent_of(features, threads).skipped
    return Prepared(0, features, skipped, preparation, on_gpu(table.values))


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


@kernel
def _transform(block: ndarray, shift: ndarray, factor: ndarray, rows: ndarray) -> None:
    for i in range(len(block)):
        for column in range(block.shape[1]):
            value = (block[i, column] - shift[column]) * factor[column]
            value = value if value < FARTHEST else FARTHEST
            rows[i, column] = value if value > -FARTHEST else -FARTHEST
