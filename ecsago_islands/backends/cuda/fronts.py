"""The front's steps on the GPU. One launch serves all runs, and none waits for its result."""

from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..front_steps import MOST_PARTS, Array
from .runtime import launch, upload

BLOCK = 128  # threads to a run or to a grouping


def using(gpu: int) -> Any:
    return cupy.cuda.Device(gpu)


def put(values: ndarray) -> Array:
    return upload(values, values.dtype.type)


def get(values: Array) -> ndarray:
    return values.get()


def sort_fronts(objectives: Array) -> tuple[Array, Array]:
    runs, size = shape = objectives.shape[:2]
    order, front = cupy.empty(shape, np.int64), cupy.empty(shape, np.int64)
    crowding, ceilings = cupy.empty(shape), cupy.empty(shape)
    links = cupy.empty((runs, 4, size), np.int64)
    _launch("order_by_objectives", order.size, objectives, runs, size, order)
    _launch("sort_fronts", runs * BLOCK, objectives, order, size, links, ceilings, front, crowding)
    return front, crowding


def best_first(front: Array, crowding: Array) -> Array:
    order = cupy.empty(front.shape, np.int64)
    _launch("order_by_standing", order.size, front, crowding, *front.shape, order)
    return order


def score_groupings(groupings: Array, pairs: Array, rows: Array) -> Array:
    assert len(rows) <= MOST_PARTS
    objectives, threads = cupy.empty((len(groupings), 2)), len(groupings) * BLOCK
    _launch("score_groupings", threads, groupings, pairs, rows, len(rows), objectives)
    return objectives


def regroup(mothers: Array, fathers: Array, changes: Array, apart: Array) -> Array:
    children = cupy.empty(mothers.shape, np.int16)
    _launch("regroup", children.size, mothers, fathers, changes, apart, *mothers.shape, children)
    return children


def _launch(name: str, threads: int, *arguments: Any) -> None:
    launch(f"fronts.cu:{name}", 1, threads, *arguments, block=BLOCK)
