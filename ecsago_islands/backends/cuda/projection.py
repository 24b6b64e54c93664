"""The passes that link prototypes."""

from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..passes import BINS, Projections
from .runtime import add_slabs, launch, slab_zeros, upload


@dataclass(frozen=True)
class CudaCells:
    owner: Any
    coordinates: Any
    prototypes: int
    columns: int

    def scatter(self) -> ndarray:
        n_rows, width = self.coordinates.shape
        with self.owner.device:
            partial = slab_zeros(n_rows, self.prototypes, width + 1, width + 1)
            threads = len(partial) * (width + 1) ** 2
            self._launch("add_scatter", threads, self.prototypes, len(partial), partial)
            return add_slabs(partial).get()

    def histograms(self, projections: Projections) -> ndarray:
        with self.owner.device:
            counts = cupy.zeros((len(projections.axes), BINS), np.int64)
            axes, offset = upload(projections.axes), upload(projections.offset)
            entries = upload(projections.starts, np.int64), upload(projections.histogram, np.int64)
            self._launch("add_histograms", len(self.owner), axes, *entries, offset, counts)
            return counts.get()

    def _launch(self, name: str, threads: int, *arguments: Any) -> None:
        cells = self.owner, self.coordinates, *self.coordinates.shape
        launch(f"cells.cu:{name}", self.columns, threads, *cells, *arguments)
