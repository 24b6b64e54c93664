"""The means of groups of rows, and the anchor graph's edges."""

from typing import Any

import cupy
import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array, vstack

from ..passes import Overlaps
from .runtime import download, launch, upload

BATCH_ANCHORS = 1 << 14  # follows the bits of an entry in graph.cu
BATCH_TERMS = 1 << 22  # which are sorted at once


def group_means(rows: Any, group: ndarray, count: int) -> ndarray:
    own, width = upload(group, np.int32), group.size // max(len(group), 1)
    members = _sorted("list_members", own.size, own.size, own, own.size, width)
    bounds, means = cupy.empty(count + 1, np.int64), cupy.empty((count, rows.shape[1]), np.float32)
    launch("graph.cu:find_bounds", 1, count + 1, members, len(members), count, bounds)
    launch(
        "graph.cu:group_means", 1, means.size, rows, rows.shape[1], members, bounds, count, means
    )
    return download(means)


def summed_edges(overlaps: Overlaps, first: int, last: int) -> csr_array:
    """A batch of anchors at a time."""
    count, width = len(overlaps.lightest), overlaps.nearest.shape[1]
    nearest, weights = upload(overlaps.nearest, np.int32), upload(overlaps.weights)
    places = cupy.zeros(count, np.int32)
    launch("graph.cu:count_places", 1, nearest.size, nearest, nearest.size, places)
    before = np.append(0, np.cumsum(places.get(), dtype=np.int64)) * width
    lightest, batches = upload(overlaps.lightest), []
    while first < last:
        fitting = int(np.searchsorted(before, before[first] + BATCH_TERMS, "right")) - 1
        end = min(max(fitting, first + 1), first + BATCH_ANCHORS, last)
        room, lists = int(before[end] - before[first]), (nearest, weights, nearest.size, width)
        terms = _sorted("list_terms", nearest.size, room, *lists, first, end)
        edges = _sorted("sum_terms", len(terms), len(terms), terms, len(terms), first, lightest)
        starts = upload(np.full(end - first + 1, len(edges)), np.int32)
        others, sums = cupy.empty(len(edges), np.int32), cupy.empty(len(edges), np.float32)
        launch("graph.cu:read_edges", 1, len(edges), edges, len(edges), starts, others, sums)
        batches.append(
            csr_array(tuple(map(download, (sums, others, starts))), (end - first, count))
        )
        first = end
    return vstack(batches, "csr")


def _sorted(kernel: str, threads: int, room: int, *arguments: Any) -> Any:
    """The entries that a kernel lists."""
    filled, entries = cupy.zeros(1, np.uint64), cupy.empty(room, np.uint64)
    launch(f"graph.cu:{kernel}", 1, threads, *arguments, filled, entries)
    if len(entries := entries[: int(filled.get()[0])]) > 1:
        entries.sort()
    return entries
