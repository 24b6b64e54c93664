"""Weighs each row's nearest anchors."""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from ..passes import NEAREST_ANCHORS, Anchors, Nearest
from .ranking import Centers, Wanted, ranked_chunks
from .runtime import launch, upload


class CudaAnchors:
    def __init__(self, anchors: Anchors, threads: int) -> None:
        self.starts = upload(anchors.starts, np.int32)
        self.centers = Centers(Nearest(anchors.centers), threads, anchors.starts)

    def weighed_chunks(self, rows: Any) -> Iterator[tuple[slice, Any, Any, Any]]:
        """One chunk of the rows after another, with its nearest anchors, their weights, and the d²
        of the first in each set.
        """
        columns, centers = rows.shape[1], self.centers
        wanted = Wanted(NEAREST_ANCHORS, NEAREST_ANCHORS)
        for chunk, nearest, weights in ranked_chunks(rows, centers, wanted):
            inputs = rows[chunk], len(nearest), centers.points, centers.padded, self.starts
            lists = nearest.shape[1], nearest, weights
            launch("anchors.cu:exact_distances", columns, nearest.size, *inputs, *lists)
            d2 = cupy.empty((len(nearest), centers.sets), np.float32)
            launch("anchors.cu:to_weights", columns, d2.size, d2.size, weights, d2)
            yield chunk, nearest, weights, d2
