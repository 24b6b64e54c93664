"""The passes over projected rows, which the valley tests use."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy import ndarray

from ...utils.jit import kernel
from ..passes import AXIS_BINS, HistogramAxes, Projection, as_float32
from .slabs import Slabs


@dataclass(frozen=True)
class CpuProjection(Projection):
    owner: ndarray
    coordinates: ndarray
    components: int
    slabs: Slabs

    def scatter(self) -> ndarray:
        width = self.coordinates.shape[1] + 1
        return self.slabs.total(
            lambda slab, sums: _scatter(self.owner[slab], self.coordinates[slab], sums),
            (self.components, width, width),
        )

    def histograms(self, wanted: HistogramAxes) -> ndarray:
        axes, offset = as_float32(wanted.axes), as_float32(wanted.offset)
        entries = wanted.starts.astype(np.intp), wanted.histogram.astype(np.intp), offset

        def add(slab: slice, counts: ndarray) -> None:
            _histograms(self.owner[slab], self.coordinates[slab], axes, *entries, counts)

        return self.slabs.total(add, (len(axes), AXIS_BINS), np.int64)


@kernel
def _scatter(owner: ndarray, coordinates: ndarray, sums: ndarray) -> None:
    width = coordinates.shape[1] + 1
    z = np.ones(width)
    for i in range(len(owner)):
        if owner[i] >= 0:
            for a in range(width - 1):
                z[a] = coordinates[i, a]
            mine = sums[owner[i]]
            for a in range(width):
                factor = z[a]
                for b in range(width):
                    mine[a, b] += factor * z[b]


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
