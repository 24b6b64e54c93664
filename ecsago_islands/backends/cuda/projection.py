"""The passes over projected rows, which the valley tests use."""

from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..passes import AXIS_BINS, HistogramAxes, Projection, component_lengths, scatter_from_steps
from .devices import using
from .mixtures import Ranked, owners
from .runtime import WARP, add_copies, download, launch, step_zeros, upload


@dataclass(frozen=True)
class CudaProjection(Projection):
    owner: Any
    coordinates: Any
    lengths: ndarray  # of each component
    columns: int

    def scatter(self) -> ndarray:
        n_rows, width = self.coordinates.shape
        with using(self.owner.device.id):
            steps = step_zeros(n_rows, len(self.lengths), width + 1, width + 1)
            sums = len(self.lengths), len(steps), steps
            self._launch("add_scatter", n_rows * WARP, upload(self.lengths), *sums)
            return scatter_from_steps(download(add_copies(steps)), self.lengths)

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


def project(ranked: Ranked, directions: ndarray) -> CudaProjection:
    (n_rows, columns), width = ranked.rows.shape, directions.shape[1]
    owner, coordinates = owners(ranked)[0], cupy.empty((n_rows, width), np.float32)
    inputs = ranked.rows, n_rows, owner, ranked.centers.points, upload(directions), width
    launch("projection.cu:project", columns, coordinates.size, *inputs, coordinates)
    return CudaProjection(owner, coordinates, component_lengths(ranked.mixture), columns)
