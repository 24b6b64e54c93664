"""Turns input values into the float32 rows that backends hold.

Rows are centred in float64 first, so that a large offset costs no precision, and scaled by a
power of two, so that squared distances stay well inside float32 whatever the units.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy import ndarray

from ..readers.table.sparse import SparseRows, densified
from ..readers.table.stored import Values, beside, on_gpu
from ..utils.jit import kernel
from .blocks import as_floats
from .cofactors import sinh
from .features import compressed, directions, filled, lengthened, masked, shortened
from .principal import PrincipalAxes, projected

FARTHEST = 2.0**50  # new rows beyond this are clipped, to keep their distances finite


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


@kernel
def _transform(block: ndarray, shift: ndarray, factor: ndarray, rows: ndarray) -> None:
    for i in range(len(block)):
        for column in range(block.shape[1]):
            value = (block[i, column] - shift[column]) * factor[column]
            value = value if value < FARTHEST else FARTHEST
            rows[i, column] = value if value > -FARTHEST else -FARTHEST
