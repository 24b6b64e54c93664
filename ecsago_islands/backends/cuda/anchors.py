"""Finds and weighs each row's nearest anchors."""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from ..device import Weighed
from ..passes import NEAREST_ANCHORS, Anchors, Nearest
from .ranking import Centers, Wanted, ranked_chunks
from .routing import CellLists
from .runtime import launch, upload

COPIED_ROWS = 1 << 18  # at a time, which take 20 MB


class CudaAnchors:
    def __init__(self, anchors: Anchors, threads: int) -> None:
        self.anchors, self.starts = anchors, upload(anchors.starts, np.int32)
        self.centers = Centers(Nearest(anchors.centers), threads, anchors.starts)
        self.lists = CellLists(anchors, self.centers, threads) if anchors.routing else None

    def nearest(self, rows: Any, places: int) -> tuple[Any, Any]:
        """As `Passes.nearest_anchors`."""
        sets = self.centers.sets
        found = [cupy.empty((len(rows), sets * places), kind) for kind in (np.int32, np.float32)]
        for chunk, names, d2 in self._ranked_chunks(rows, places):
            inputs, results = (names, d2, self.starts, sets, places), [a[chunk] for a in found]
            size = results[0].size
            launch("anchors.cu:first_places", rows.shape[1], size, size, *inputs, *results)
        return found[0], found[1]

    def weighed_chunks(self, rows: Any) -> Iterator[tuple[slice, Any, Any, Any]]:
        """One chunk of the rows after another, with its nearest anchors, their weights, and the d²
        of the first in each set.
        """
        columns, centers = rows.shape[1], self.centers
        for chunk, nearest, weights in self._ranked_chunks(rows, NEAREST_ANCHORS):
            inputs = rows[chunk], len(nearest), centers.points, centers.padded, self.starts
            lists = nearest.shape[1], nearest, weights
            launch("anchors.cu:exact_distances", columns, nearest.size, *inputs, *lists)
            d2 = cupy.empty((len(nearest), centers.sets), np.float32)
            launch("anchors.cu:to_weights", columns, d2.size, d2.size, weights, d2)
            yield chunk, nearest, weights, d2

    def weighed(self, rows: Any) -> Weighed:
        """Of all the chunks."""
        sets, widths = self.centers.sets, (NEAREST_ANCHORS, NEAREST_ANCHORS, 1)
        kinds = zip(widths, (np.int32, np.float32, np.float32), strict=True)
        lists = tuple(cupy.empty((len(rows), sets * width), kind) for width, kind in kinds)
        for chunk, *found in self.weighed_chunks(rows):
            for whole, part in zip(lists, found, strict=True):
                whole[chunk].data.copy_from_device_async(part.data, part.nbytes)
        return Weighed(self.anchors, lists)

    def _ranked_chunks(self, rows: Any, places: int) -> Iterator[tuple[slice, Any, Any]]:
        if self.lists:
            return self.lists.ranked_chunks(rows, Wanted(places, places))
        return ranked_chunks(rows, self.centers, Wanted(places, places))


def kept_chunks(kept: Weighed) -> Iterator[tuple[Any, ...]]:
    """As `weighed_chunks`. A descent overwrites the nearest anchors, so it gets copies."""
    for start in range(0, len(kept.lists[0]), COPIED_ROWS):
        nearest, weights, d2 = kept[chunk := slice(start, start + COPIED_ROWS)].lists
        yield chunk, nearest.copy(), weights, d2


class LatestAnchors:
    """Keeps them on the device, since a pass is run on one part of the rows after another."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._held: CudaAnchors | None = None

    def of(self, anchors: Anchors) -> CudaAnchors:
        if (held := self._held) is None or held.anchors is not anchors:
            held = self._held = None  # so that the next can take their memory
            held = self._held = CudaAnchors(anchors, self._threads)
        return held
