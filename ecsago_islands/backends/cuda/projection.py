"""The passes over projected rows, which the valley tests use."""

from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..passes import AXIS_BINS, HistogramAxes, Projection
from .devices import using
from .runtime import add_slabs, launch, slab_zeros, upload


@dataclass(frozen=True)
class CudaProjection(Projection):
    owner: Any
    coordinates: Any
    components: int
    columns: int

    def scatter(self) -> ndarray:
        n_rows, width = self.coordinates.shape
        with using(self.owner.device.id):
            partial = slab_zeros(n_rows, self.components, width + 1, width + 1)
            threads = len(partial) * (width + 1) ** 2
            self._launch("add_scatter", threads, self.components, len(partial), partial)
            return add_slabs(partial).get()

    def histograms(self, wanted: HistogramAxes) -> ndarray:
        with using(self.owner.device.id):
            counts = cupy.zeros((len(wanted.axes), AXIS_BINS), np.int64)
            axes, offset = upload(wanted.axes), upload(wanted.offset)
            entries = upload(wanted.starts, np.int64), upload(wanted.histogram, np.int64)
            self._launch("add_histograms", len(self.owner), axes, *entries, offset, counts)
            return counts.get()

    def _launch(self, name: str, threads: int, *arguments: Any) -> None:
        rows = self.owner, self.coordinates, *self.coordinates.shape
        launch(f"projection.cu:{name}", self.columns, threads, *rows, *arguments)
