"""The fitness passes in float32, for any card and any ball."""

import math
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from .batch import Batch, upload_balls
from .runtime import WARP, add_slabs, launch, nan_padded, round_up

OWN = 4  # centres to a thread, as in balls.cu
MOST_SLABS = 1024


@dataclass(frozen=True)
class ExactBatch(Batch):
    rows: Any
    n_rows: int

    def sums(self) -> Any:
        partial = cupy.empty((self._slabs()[0], 2, self.padded))
        self._launch("ball_sums", partial, _sums_own(self.rows.shape[1]))
        return add_slabs(partial)

    def mean_shift(self, sums: Any) -> None:
        self._launch("mean_shift_sums", sums)

    def _slabs(self) -> tuple[int, int]:
        """Their number and their length, which depend on the row count alone."""
        slab_rows = round_up(-(-self.n_rows // MOST_SLABS), 32)
        return -(-self.n_rows // slab_rows), slab_rows

    def _launch(self, name: str, output: Any, own: int = OWN) -> None:
        slabs, slab_rows = self._slabs()
        inputs = self.rows, self.n_rows, slab_rows, self.centers, self.radii2, self.padded
        threads = slabs * self.padded // own
        launch(f"balls.cu:{name}", self.rows.shape[1], threads, *inputs, output)


def exact_batch(rows: Any, n_rows: int, centers: ndarray, radii2: ndarray) -> ExactBatch:
    """Upload centres piece by piece, so that a warp reads neighbouring addresses."""
    group = WARP * _sums_own(centers.shape[1])
    padded, piece = nan_padded(centers, group), math.gcd(centers.shape[1], 4)
    pieces = padded.view(f"V{4 * piece}").T.ravel().view(np.float32)
    return ExactBatch(*upload_balls(pieces, radii2, group), rows, n_rows)


def _sums_own(columns: int) -> int:
    return 8 if columns <= 2 else OWN
