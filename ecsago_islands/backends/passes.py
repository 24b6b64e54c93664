"""What every backend computes.

Two rules hold for all passes:

- Sums add across blocks of rows, so a share of the rows gives a share of the answer.
- What a ball gets does not depend on the other balls in its batch, and nothing depends on the
  thread count. That is what lets one rank replay a job that ran on several.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy import ndarray

# A ladder counts rows by d² on RUNGS rungs below its top, 16 to an octave. A rung is a run of
# float32 bit patterns, so finding it takes a subtraction and a shift.
RUNGS = 128
RUNG_BITS = 19

TOP = 4  # a row is shared among this many prototypes at most
NEGLIGIBLE = 14.0  # a component that costs this much more than the best gets no share
BINS = 64

ROW_GRAIN = 384  # rows cut at a multiple of this keep their place in every backend's tiles
PART_ROWS = 2048 * ROW_GRAIN


@dataclass(frozen=True)
class Device:
    """Where one rank computes."""

    backend: str
    threads: int = 1
    gpu: int = 0
    name: str = ""
    streams: int = 1  # CUDA streams that share a fitness pass

    def describe(self) -> str:
        if self.backend == "cuda":
            return f"GPU {self.gpu}, {self.name}"
        return f"CPU, {self.threads} thread{'s' * (self.threads > 1)}"


@dataclass(frozen=True)
class Mixture:
    """Prototype k costs a row offset[k] + rate[k] d², which is minus the log of its density.

    The row is shared among its TOP cheapest prototypes and the background, by exp(-cost).
    """

    centers: ndarray
    offset: ndarray
    rate: ndarray
    background: float = np.inf  # its cost, the same for every row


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
class Contacts:
    """The pairs of components that share rows, in order. The background is numbered last."""

    first: ndarray
    second: ndarray  # always greater than first
    rows: ndarray  # non-background rows whose two cheapest prototypes these are
    entropy: ndarray  # of the choice between the two, summed over rows by their joint share


@dataclass(frozen=True)
class MixtureSums:
    moments: Moments
    stray: float  # the background's weight
    contacts: Contacts


@dataclass(frozen=True)
class Projections:
    """Histograms to fill. Prototype k's rows go to those of entries starts[k]:starts[k + 1].

    A row lands in bin floor(coordinates · axes[histogram] + offset), if that is under BINS.
    """

    axes: ndarray  # (histograms, directions)
    starts: ndarray
    histogram: ndarray  # (entries,)
    offset: ndarray  # (entries,)


class RowSource(Protocol):
    """Rows that are made on demand, so that the host need not hold a copy of them all."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def on_gpu(self) -> bool:
        """Whether `fill` writes to an array on the backend's GPU, and not to one on the host."""

    def fill(self, start: int, out: ndarray) -> None:
        """Write the rows from `start` on into the float32 array `out`. Any thread may call it."""


Rows = ndarray | RowSource


class Cells(Protocol):
    """The rows that each prototype owns, as coordinates about its centre along some directions."""

    def scatter(self) -> ndarray:
        """Each prototype's sum of z zᵀ, where z is a row's coordinates followed by 1."""

    def histograms(self, projections: Projections) -> ndarray:
        """Counts of shape (histograms, BINS)."""


class Passes(Protocol):
    """Rows, wherever they are held. Centres are float32, of shape (centres, columns)."""

    shape: tuple[int, int]

    def ball_sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        """The fitness pass at one radius: sum over the rows with d² < radii2."""

    def ball_ladders(self, centers: ndarray, tops: ndarray) -> ndarray:
        """Rows on each rung of `ladder_edges(tops)`, as int64 of shape (centres, RUNGS)."""

    def ball_pulls(self, centers: ndarray, radii2: ndarray) -> ndarray:
        """Over the rows with d² < radii2: the sums of x - centre, and last the count."""

    def cheapest(self, mixture: Mixture) -> tuple[ndarray, ndarray]:
        """Each row's cheapest prototype (int32; the first, on a tie) and its cost (float32)."""

    def nearest_moments(self, centers: ndarray, sigma2: ndarray) -> Moments:
        """Each row adds to its nearest centre, with weight exp(-d² / 2 sigma2)."""

    def mixture_sums(self, mixture: Mixture) -> MixtureSums:
        """Each row adds to its components, by their shares."""

    def owner_counts(self, mixture: Mixture) -> ndarray:
        """How often `mixture_owners` gives each owner, from -prototypes up, as int64."""

    def cells(self, mixture: Mixture, directions: ndarray) -> Cells:
        """Give rows to owners as `mixture_owners` does. `directions` is (columns, directions)."""


class Backend(Passes, Protocol):
    """The rows of one rank, on its device. With no rows, it runs no pass."""

    def take(self, indices: ndarray) -> ndarray:
        """Copy the given rows to the host."""

    def sibling(self, rows: ndarray) -> "Backend":
        """A backend for other rows, resident on the same device. It needs no closing."""

    def parts(self) -> Iterator["Backend"]:
        """The rows in order, at most PART_ROWS at a time. A part lasts until the next."""

    def mixture_owners(self, mixture: Mixture, cluster: ndarray) -> tuple[ndarray, ndarray]:
        """Each row's cheapest prototype k, as -1 - k if the background's share is over a half
        (int32), and the share of that prototype's whole cluster (float32).
        """

    def close(self) -> None:
        """Release the rows and the workers."""


def as_float32(values: ndarray) -> ndarray:
    """A fresh C-ordered float32 copy, which is all that the kernels accept."""
    return np.array(values, dtype=np.float32, order="C")


def ladder_edges(tops: ndarray) -> ndarray:
    """Each rung's upper edge, ascending to the top. The lowest rung reaches down to zero."""
    steps = np.arange(RUNGS - 1, -1, -1, dtype=np.int32) << RUNG_BITS
    return np.maximum(as_float32(tops).view(np.int32)[:, None] - steps, 0).view(np.float32)


def by_distance(centers: ndarray) -> Mixture:
    """The mixture whose cost is d² itself."""
    return Mixture(centers, np.zeros(len(centers)), np.ones(len(centers)))
