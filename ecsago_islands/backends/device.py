"""Where a rank computes, and what a backend offers there beside the passes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy import ndarray

from ..utils.threads import thread_map
from .hosting import Guest, Hosted
from .passes import Anchors, HeldRows
from .scans import Quotas, Scan, scan_of
from .searches import Searches

ROW_GRAIN = 384  # rows cut at a multiple of this keep their place in every backend's tiles
PART_ROWS = 2048 * ROW_GRAIN
TAKEN_VALUES = 1 << 20
KEEPING_COLUMNS = 128  # from here on, a backend keeps a row's anchors, which are small beside it


@dataclass(frozen=True)
class Device:
    backend: str
    threads: int = 1
    gpu: int = 0
    name: str = ""
    streams: int = 1  # CUDA streams that share a fitness pass
    held_rows: int = 0  # that `with_rows` may put on a GPU at once; 0 for any number

    @property
    def gpu_if_used(self) -> int | None:
        return self.gpu if self.backend == "cuda" else None

    def describe(self) -> str:
        if self.backend == "cuda":
            return f"GPU {self.gpu}, {self.name}"
        return f"CPU, {self.threads} thread{'s' * (self.threads > 1)}"


class LazyRows(Protocol):
    """Rows that are made on demand, so that the host need not hold a copy of them all."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def on_gpu(self) -> bool:
        """Whether `fill` writes to an array on the backend's GPU, and not to one on the host."""

    def fill(self, start: int, out: ndarray) -> None:
        """Write the rows from `start` on into the float32 array `out`. Any thread may call it."""


RowSource = ndarray | LazyRows


@dataclass(frozen=True)
class Weighed:
    """Some rows' nearest anchors, their weights, and the d² of the first in each set. `tip_counts`
    keeps them on the device, so that the labelling after it need not search again.
    """

    anchors: Anchors
    lists: tuple[Any, ...]

    def __getitem__(self, rows: slice) -> "Weighed":
        return Weighed(self.anchors, tuple(array[rows] for array in self.lists))

    def is_for(self, anchors: Anchors) -> bool:
        """By their values, since a rank gets a new copy with each request."""
        ours, theirs = (
            [one.centers, one.starts, *(vars(one.routing).values() if one.routing else ())]
            for one in (self.anchors, anchors)
        )
        same = map(np.array_equal, ours, theirs)
        return anchors is self.anchors or (len(ours) == len(theirs) and all(same))


class Backend(HeldRows, ABC):
    """The rows of one rank, on its device. With no rows, it runs no pass."""

    def take_many(self, indices: ndarray, threads: int) -> ndarray:
        """As `take`. Most of its time goes to touching fresh pages, which threads can share."""
        step = max(1, TAKEN_VALUES // self.shape[1])
        if threads == 1 or len(indices) <= step:
            return self.take(indices)
        rows = np.empty((len(indices), self.shape[1]), np.float32)

        def copy(start: int) -> None:
            rows[start : start + step] = self.take(indices[start : start + step])

        thread_map(threads, copy, range(0, len(indices), step))
        return rows

    def subset(self, indices: ndarray, threads: int) -> "Backend":
        """As `with_rows`, for some of these."""
        return self.with_rows(self.take_many(indices, threads))

    def scan(self, anchors: Anchors, quotas: Quotas) -> Scan:
        found = (map(np.ravel, part.nearest_anchors(anchors, 1)) for part in self.parts())
        return scan_of(found, quotas)

    def host(self, guests: Sequence[Guest]) -> Hosted:
        return Hosted(guests, self.with_rows)

    @abstractmethod
    def first_near(self, searches: Searches, radius2: float) -> ndarray:
        """For each query, the place in its group of the first member with a d² of at most
        `radius2`, or -1, as int32. That d² is measured in float64.
        """

    @abstractmethod
    def with_rows(self, rows: ndarray) -> "Backend":
        """A backend for other rows, on the same device or streamed through it. It needs no
        closing.
        """

    @abstractmethod
    def stretch(self, start: int, stop: int) -> "Backend":
        """Those rows, with no copy. `start` is a multiple of ROW_GRAIN, and so is `stop` unless
        it is the end. It needs no closing.
        """

    @abstractmethod
    def parts(self) -> Iterator["Backend"]:
        """The rows in order, at most PART_ROWS at a time. A part lasts until the next."""

    @abstractmethod
    def close(self) -> None:
        """Release the rows and the workers."""
