"""Passes that weigh each row's nearest anchors, and let those vote."""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..passes import NEAREST_ANCHORS, Anchors, Nearest
from .ranking import Centers, Wanted, ranked_chunks
from .runtime import launch, upload


def weighed_chunks(rows: Any, anchors: Anchors, threads: int) -> Iterator[tuple[slice, Any, Any]]:
    """One chunk of the rows after another, with its nearest anchors and their weights."""
    columns, starts = rows.shape[1], upload(anchors.starts, np.int32)
    centers = Centers(Nearest(anchors.centers), threads, anchors.starts)
    wanted = Wanted(NEAREST_ANCHORS, NEAREST_ANCHORS)
    for chunk, nearest, weights in ranked_chunks(rows, centers, wanted):
        inputs = rows[chunk], len(nearest), centers.points, centers.padded, starts, nearest.shape[1]
        launch("anchors.cu:exact_distances", columns, nearest.size, *inputs, nearest, weights)
        lists = len(nearest) * anchors.sets
        launch("anchors.cu:to_weights", columns, lists, lists, weights)
        yield chunk, nearest, weights


def vote(
    rows: Any, anchors: Anchors, cluster: ndarray, depth: ndarray, threads: int
) -> tuple[Any, Any]:
    labels, membership = cupy.empty(len(rows), np.int32), cupy.empty(len(rows), np.float32)
    voters = upload(cluster, np.int32), upload(depth)
    for chunk, nearest, weights in weighed_chunks(rows, anchors, threads):
        arguments = nearest, weights, *nearest.shape, *voters, labels[chunk], membership[chunk]
        launch("anchors.cu:vote", rows.shape[1], len(nearest), *arguments)
    return labels, membership
