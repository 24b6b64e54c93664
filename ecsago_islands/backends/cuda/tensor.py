"""The fitness passes on tensor cores, for the balls that float16 is good enough for."""

import math
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from .runtime import WARP, add_slabs, launch, nan_padded, round_up, upload

TILE, BAND, CHUNK_COLUMNS = 128, 16, 32  # these follow tensor.cu
MOST_SLABS = 256

# Rounding moves a point by at most 2^-11 of its norm. So for a centre within REACH radii of the
# origin, the distance to a row in or near its ball is off by at most ERROR radii.
REACH = 4.0
ERROR = (2 * REACH + 2) * 2.0**-11
VALUE_BITS = 8  # rows are scaled to under 2^8, so centres of up to 2^14 in norm fit when doubled
COLUMNS = range(16, 4097)  # fewer gain little; more would lose too much in the float32 sums


@dataclass(frozen=True)
class RoundedRows:
    exact: Any
    halves: Any
    norms: Any
    scale: float  # a power of two

    def can_measure(self, centers: ndarray, radii2: ndarray) -> ndarray:
        """Which balls keep within ERROR. It is decided for each ball alone."""
        norms = np.einsum("ij,ij->i", centers, centers).astype(float) * self.scale**2
        radii2 = radii2.astype(float) * self.scale**2
        # Near zero float16 has steps of 2^-24, however small the value.
        least = centers.shape[1] * 2.0**-26
        in_range = (norms < 2.0**28) & (least < radii2) & (radii2 < 2.0**100)
        return in_range & (norms <= REACH**2 * radii2)

    def batch(self, centers: ndarray, radii2: ndarray) -> "TensorBatch":
        both = upload(np.append(centers, nan_padded(radii2, TILE)))
        return TensorBatch(self, both[: centers.size].reshape(centers.shape), both[centers.size :])


@dataclass(frozen=True)
class TensorBatch:
    """Balls on the device, with the passes of `ExactBatch`."""

    rows: RoundedRows
    centers: Any
    radii2: Any

    @property
    def padded(self) -> int:
        return len(self.radii2)

    def sums(self) -> Any:
        partial = cupy.zeros((2 * self._slabs()[0], 2, self.padded))
        self._launch("ball_sums", partial)
        return add_slabs(partial)

    def histograms(self, counts: Any) -> None:
        self._launch("radial_histograms", counts)

    def mean_shift(self, sums: Any) -> None:
        self._launch("mean_shift_sums", self.rows.exact, self.centers, sums)

    def _slabs(self) -> tuple[int, int]:
        """Their number and their length in tiles, which depend on the row count alone."""
        tiles = len(self.rows.halves)
        slab_tiles = -(-tiles // MOST_SLABS)
        return -(-tiles // slab_tiles), slab_tiles

    def _launch(self, name: str, *arguments: Any) -> None:
        rows, (slabs, slab_tiles) = self.rows, self._slabs()
        inputs = rows.halves, rows.norms, len(rows.halves), slab_tiles, np.float32(rows.scale)
        balls = *_rounded(self.centers, rows.scale, are_centers=True), self.radii2, self.padded
        threads = slabs * self.padded
        launch(f"tensor.cu:{name}", self.centers.shape[1], threads, *inputs, *balls, *arguments)


def round_rows(rows: Any) -> RoundedRows:
    greatest = cupy.zeros(1, np.float32)
    launch("tensor.cu:greatest_magnitude", rows.shape[1], 1 << 18, rows, rows.size, greatest)
    scale = math.ldexp(1, min(VALUE_BITS - math.frexp(greatest.get()[0])[1], 60))
    return RoundedRows(rows, *_rounded(rows, scale, are_centers=False), scale)


def _rounded(points: Any, scale: float, are_centers: bool) -> tuple[Any, Any]:
    """The points in float16, tile by tile, and their squared norms."""
    padded, columns = round_up(len(points), TILE), points.shape[1]
    halves = cupy.empty((padded // TILE, TILE * round_up(columns, CHUNK_COLUMNS)), np.float16)
    norms = cupy.empty(padded, np.float32)
    inputs = points, len(points), np.float32(scale), int(are_centers)
    launch("tensor.cu:round_points", columns, padded // BAND * WARP, *inputs, halves, norms)
    return halves, norms
