"""Turns input values into the float32 rows that backends hold.

Rows are centred in float64 first, so that a large offset costs no precision, and scaled by a
power of two, so that squared distances stay well inside float32 whatever the units.
"""

import logging
import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy import ndarray

from ..config import Config
from ..parallel.communicator import Communicator
from ..utils.errors import InputError
from ..utils.jit import kernel
from .advice import advise
from .blocks import as_floats, extent_of
from .columns import listing
from .features import directions, filled
from .statistics import Survey, column_medians, survey
from .stored import Values, beside, on_gpu, pick
from .table import Table

log = logging.getLogger(__name__)

SKIPPED = -2
EXTENT_BITS = 30  # the widest prepared column spans about 2^30
FARTHEST = 2.0**50  # new rows beyond this are clipped, to keep their distances finite
LARGEST_VALUE = 1e140
SHOWN_ROWS, SHOWN_VALUES, LEAST_SHOWN = 4000, 1 << 19, 100  # kept for the silhouette and report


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

    def features(self, values: Values) -> Values:
        values = filled(values, self.medians) if len(self.medians) else values
        return directions(values, self.origin, self.spread) if len(self.origin) else values

    def apply(self, features: ndarray) -> ndarray:
        factor = 1 / (self.scale * self.unit)
        return (features - beside(self.shift, features)) * beside(factor, features)

    def restore(self, points: ndarray) -> ndarray:
        """Prepared points in the input's units."""
        features = points * (self.scale * self.unit) + self.shift
        return features * self.spread + self.origin if len(self.origin) else features


@dataclass(frozen=True)
class Box:
    """The bounding box of the prepared rows."""

    low: ndarray
    high: ndarray

    @property
    def diagonal2(self) -> float:
        return float(np.square(self.high - self.low).sum())


@dataclass(frozen=True)
class Prepared:
    """A rank's usable rows. They are prepared as a backend copies them, and never held here."""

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
        if self.on_gpu:
            out[...] = self.preparation.apply(block).clip(-FARTHEST, FARTHEST)
        else:
            factor = 1 / (self.preparation.scale * self.preparation.unit)
            _transform(as_floats(block), self.preparation.shift, factor, out)

    def gaps(self, start: int, stop: int) -> tuple[int, ndarray]:
        """Where usable rows start:stop begin in the input, and how many of them come before each
        skipped row there. Skipped rows go with the usable row before them, if there is one.
        """
        low, high = np.searchsorted(self._usable_before, [start or -1, stop], "right")
        return self.first + start + int(low), self._usable_before[low:high] - start

    @cached_property
    def _usable_before(self) -> ndarray:
        return self.skipped - np.arange(len(self.skipped))


def fit_preparation(
    table: Table, config: Config, threads: int, comm: Communicator, sharded: bool
) -> tuple[Box, Prepared, ndarray]:
    """Every rank calls this. If `sharded`, each reads only its share, and all treat them alike.

    Also returns some prepared rows to show.
    """
    sharers = comm if sharded else Communicator()
    first, values = table.share(sharers.rank, sharers.size)
    steps = {}
    if config.missing == "median":
        steps["medians"] = medians = column_medians(values, comm, sharers)
        with comm.together():
            if unseen := [table.schema.labels[i] for i in np.flatnonzero(np.isnan(medians))]:
                raise InputError(f"column {listing(unseen)} has too few values for a median")
        values = filled(values, medians)
    found = survey(values, threads, comm, sharers)
    _check(found, table, first, config.missing, comm)
    probe = found.probe()
    advise(probe, table.schema.labels, scaled=config.scale != "none")
    shift = np.median(probe, axis=0)
    origin, scale = found.scaling(config.scale, shift, threads)

    if config.metric == "cosine":
        steps |= {"origin": origin, "spread": scale}
        complete, found = (
            found.usable,
            survey(directions(values, origin, scale), threads, comm, sharers),
        )
        with comm.together():
            if not found.usable:
                raise InputError(f"every row of {table.source} is zero, so none has a direction")
        if zeros := complete - found.usable:
            log.warning(f"{zeros:,} rows are zero, so have no direction and are labelled {SKIPPED}")
        shift, scale = np.median(found.probe(), axis=0), np.ones(len(scale))

    widths = (found.high - found.low) / scale
    widest = max(widths.max(), 1 / LARGEST_VALUE) if widths.any() else 1.0
    unit = math.ldexp(1, math.frexp(widest)[1] - EXTENT_BITS)
    preparation = Preparation(shift, scale, unit, **steps)
    shown = found.drawn(min(SHOWN_ROWS, max(LEAST_SHOWN, SHOWN_VALUES // len(shift))))
    return (
        Box((found.low - shift) / (scale * unit), (found.high - shift) / (scale * unit)),
        Prepared(first, found.values, found.skipped, preparation, on_gpu(table.values)),
        preparation.apply(shown).astype(np.float32),
    )


def prepare(preparation: Preparation, table: Table, threads: int) -> Prepared:
    """Treat new rows as the training rows were treated."""
    features = preparation.features(table.values)
    skipped = extent_of(features, threads).skipped
    return Prepared(0, features, skipped, preparation, on_gpu(table.values))


def check_complete(table: Table, first: int) -> None:
    """For --missing error, on rows that start at `first` in the input."""
    if len(skipped := extent_of(table.values).skipped):
        raise _incomplete(table.source, _gap(table.values, skipped, table, first))


def _check(found: Survey, table: Table, first: int, missing: str, comm: Communicator) -> None:
    gap = next(
        filter(None, found.sharers.share(_gap(found.values, found.skipped, table, first))), ""
    )
    with comm.together():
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


def _gap(values: Values, skipped: ndarray, table: Table, first: int) -> str:
    """Where the first missing or infinite value is, if there is one."""
    if not len(skipped):
        return ""
    column = int(np.isfinite(pick(values, skipped[:1])).argmin())
    return f"row {first + skipped[0] + 1:,}, column {table.schema.labels[column]!r}"


def _incomplete(source: str, gap: str) -> InputError:
    return InputError(f"{source} has a missing or infinite value in {gap}; see --missing")


@kernel
def _transform(block: ndarray, shift: ndarray, factor: ndarray, rows: ndarray) -> None:
    for i in range(len(block)):
        for column in range(block.shape[1]):
            value = (block[i, column] - shift[column]) * factor[column]
            value = value if value < FARTHEST else FARTHEST
            rows[i, column] = value if value > -FARTHEST else -FARTHEST
