"""Passes that weigh each row's nearest anchors, and let those vote."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..passes import NEAREST_ANCHORS, Anchors
from .loading import ROW_PADDING
from .runtime import launch, nan_padded, round_up, upload

TILE = 32  # follows anchors.cu
CHUNK_ROWS = 1 << 18  # rows whose weights are held at once


def weighed_chunks(rows: Any, n_rows: int, anchors: Anchors) -> Iterator[tuple[Any, Any]]:
    """The nearest anchors and their weights, for one chunk of the padded `rows` after another."""
    columns, width = rows.shape[1], anchors.sets * NEAREST_ANCHORS
    centers, bounds = upload(anchors.centers), list(pairwise(anchors.starts.tolist()))
    padded = [upload(nan_padded(anchors.centers[first:last], TILE)) for first, last in bounds]
    for start in range(0, n_rows, CHUNK_ROWS):
        count = min(CHUNK_ROWS, n_rows - start)
        chunk, threads = (rows[start:], count), round_up(count, ROW_PADDING) // 2
        nearest = cupy.empty((count, width), np.int32)
        weights = cupy.empty((count, width), np.float32)
        for i, (first, last) in enumerate(bounds):
            one_set = padded[i], last - first, first, width, nearest.ravel()[i * NEAREST_ANCHORS :]
            launch("anchors.cu:find_nearest", columns, threads, *chunk, *one_set)
        inputs = *chunk, centers, width, nearest
        launch("anchors.cu:exact_distances", columns, nearest.size, *inputs, weights)
        lists = count * anchors.sets
        launch("anchors.cu:to_weights", columns, lists, lists, weights)
        yield nearest, weights


def vote(
    nearest: Any, weights: Any, cluster: ndarray, depth: ndarray, columns: int
) -> tuple[Any, Any]:
    labels, membership = cupy.empty(len(nearest), np.int32), cupy.empty(len(nearest), np.float32)
    inputs = nearest, weights, *nearest.shape, upload(cluster, np.int32), upload(depth)
    launch("anchors.cu:vote", columns, len(nearest), *inputs, labels, membership)
    return labels, membership
