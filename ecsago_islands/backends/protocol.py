"""What every backend computes.

Two rules hold for all passes:

- Sums add across blocks of rows, so a share of the rows gives a share of the answer.
- What a centre gets does not depend on the other centres in its batch, nor on the thread count.
  That is what lets one rank replay a job that ran on several.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy import ndarray


@dataclass(frozen=True)
class Device:
    """Where one rank computes."""

    backend: str
    threads: int = 1
    gpu: int = 0
    name: str = ""

    def describe(self) -> str:
        if self.backend == "cuda":
            return f"GPU {self.gpu}, {self.name}"
        return f"CPU, {self.threads} thread{'s' * (self.threads > 1)}"


@dataclass(frozen=True)
class BallSums:
    """Over the rows strictly inside each ball: their number, and their squared distances."""

    count: ndarray  # (centres,) int64
    d2: ndarray  # (centres,) float64


@dataclass(frozen=True)
class Moments:
    """Weighted sums over each prototype's rows, as one (prototypes, columns + 2) float64 array."""

    sums: ndarray

    @property
    def x(self) -> ndarray:
        return self.sums[:, :-2]

    @property
    def weight(self) -> ndarray:
        return self.sums[:, -2]

    @property
    def d2(self) -> ndarray:
        return self.sums[:, -1]


@dataclass(frozen=True)
class Assignment:
    """Each row's prototype, and how firmly it belongs."""

    owner: ndarray  # (rows,) int32
    membership: ndarray  # (rows,) float32


class Backend(Protocol):
    """Rows resident on a device. Centres are float32, of shape (centres, columns)."""

    shape: tuple[int, int]

    def take(self, indices: ndarray) -> ndarray:
        """Copy the given rows to the host."""

    def ball_sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        """The fitness pass: sum over the rows with d² < radii2, for each centre."""

    def nearest_moments(self, centers: ndarray, sigma2: ndarray) -> Moments:
        """The MDE pass: each row adds to its nearest centre, with weight exp(-d² / 2 sigma2)."""

    def nearest(self, centers: ndarray, sigma2: ndarray) -> Assignment:
        """Each row's nearest centre (the first, on a tie) and its weight there."""

    def close(self) -> None:
        """Release the rows and the workers."""


def as_float32(values: ndarray) -> ndarray:
    """A fresh C-ordered float32 copy, which is all that the kernels accept."""
    return np.array(values, dtype=np.float32, order="C")
