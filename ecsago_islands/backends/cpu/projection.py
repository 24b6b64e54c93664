"""The passes over projected rows, which the valley tests use."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy import ndarray

from ...utils.jit import kernel
from ..passes import AXIS_BINS, STEPS, HistogramAxes, Projection, as_float32, scatter_from_steps
from .slabs import Slabs


@dataclass(frozen=True)
class CpuProjection(Projection):
    owner: ndarray
    coordinates: ndarray
    lengths: ndarray  # of each component
    slabs: Slabs

    def scatter(self) -> ndarray:
        width = self.coordinates.shape[1] + 1
        steps = self.slabs.total(
            lambda s, sums: _scatter(self.owner[s], self.coordinates[s], self.lengths, sums),
            (len(self.lengths), width, width),
        )
        return scatter_from_steps(steps, self.lengths)

    def histograms(self, wanted: HistogramAxes) -> ndarray:
        axes, offset = as_float32(wanted.axes), as_float32(wanted.offset)
        entries = wanted.starts.astype(np.intp), wanted.histogram.astype(np.intp), offset

        def add(slab: slice, counts: ndarray) -> None:
            _histograms(self.owner[slab], self.coordinates[slab], axes, *entries, counts)

        return self.slabs.total(add, (len(axes), AXIS_BINS), np.int64)


@partial(kernel, fastmath={"reassoc", "contract"})
def project(
    rows: ndarray, owner: ndarray, centers: ndarray, axes: ndarray, coordinates: ndarray
) -> None:
    """BLAS would round a row by its place in the slab."""
    for i in range(len(rows)):
        center = centers[max(owner[i], 0)]
        for a in range(len(axes)):
            total = np.float32(0)
            for column in range(len(center)):
                total += (rows[i, column] - center[column]) * axes[a, column]
            coordinates[i, a] = total


@kernel
def _scatter(owner: ndarray, coordinates: ndarray, lengths: ndarray, sums: ndarray) -> None:
    width = coordinates.shape[1] + 1
    z = np.ones(width)
    for i in range(len(owner)):
        if owner[i] >= 0:
            for a in range(width - 1):
                z[a] = coordinates[i, a] / lengths[owner[i]]
            mine = sums[owner[i]]
            for a in range(width):
                factor = STEPS * z[a]
                for b in range(width):
                    mine[a, b] += np.rint(factor * z[b])


@partial(kernel, fastmath={"reassoc", "contract"})
def _histograms(
    owner: ndarray,
    coordinates: ndarray,
    axes: ndarray,
    starts: ndarray,
    histogram: ndarray,
    offset: ndarray,
    counts: ndarray,
) -> None:
    for i in range(len(owner)):
        if owner[i] >= 0:
            for entry in range(starts[owner[i]], starts[owner[i] + 1]):
                h, place = np.uintp(histogram[entry]), offset[entry]
                for a in range(axes.shape[1]):
                    place += coordinates[i, a] * axes[h, a]
                if 0 <= place < AXIS_BINS:
                    counts[h, int(place)] += 1
