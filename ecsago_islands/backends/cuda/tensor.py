"""The fitness passes on tensor cores, for the balls that float16 is good enough for."""

import math
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from .batch import Batch, upload_balls
from .runtime import add_slabs, launch
from .tiles import TILE, empty_halves, find_greatest, rounding_threads

MOST_SLABS = 256

# Rounding moves a point by at most 2^-11 of its norm. So for a centre within REACH radii of the
# origin, the distance to a row in or near its ball is off by at most ERROR radii,
# which is under half a radial bin. Errors of either sign mostly leave a tenth of that.
REACH = 8.0
ERROR = (2 * REACH + 2) * 2.0**-11
VALUE_BITS = 8  # rows are scaled to under 2^8, so centres of up to 2^14 in norm fit when doubled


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

    def stretch(self, start: int, stop: int) -> "RoundedRows":
        """`start` is a multiple of TILE, and so is `stop` unless it is the end."""
        halves = self.halves[start // TILE : -(-stop // TILE)]
        return RoundedRows(self.exact[start:stop], halves, self.norms[start:], self.scale)

    def batch(self, centers: ndarray, radii2: ndarray) -> "TensorBatch":
        points, radii2 = upload_balls(centers, radii2, TILE)
        return TensorBatch(points.reshape(centers.shape), radii2, self)


@dataclass(frozen=True)
class TensorBatch(Batch):
    rows: RoundedRows

    def sums(self) -> Any:
        partial = cupy.zeros((2 * self._slabs()[0], 2, self.padded))
        self._launch("ball_sums", partial)
        return add_slabs(partial)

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
    greatest = find_greatest("tensor.cu", rows)
    scale = math.ldexp(1, min(VALUE_BITS - math.frexp(greatest.get()[0])[1], 60))
    return RoundedRows(rows, *_rounded(rows, scale, are_centers=False), scale)


def _rounded(points: Any, scale: float, are_centers: bool) -> tuple[Any, Any]:
    """The points in float16, tile by tile, and their squared norms."""
    halves, columns = empty_halves(*points.shape), points.shape[1]
    norms = cupy.empty(len(halves) * TILE, np.float32)
    inputs = points, len(points), np.float32(scale), int(are_centers)
    launch("tensor.cu:round_points", columns, rounding_threads(len(points)), *inputs, halves, norms)
    return halves, norms
