"""The front's steps on the GPU. One launch serves all runs, and none waits for its result."""

from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..front_steps import MOST_PARTS, Array
from .runtime import launch, upload

BLOCK = 128  # threads to a run or to a grouping
WORD = 2  # bytes that a thread copies


def put(values: ndarray) -> Array:
    return upload(values, values.dtype.type)


def get(values: Array) -> ndarray:
    return values.get()


# CuPy can join and take too, but at a greater cost to the host, which is what limits the search.
def join(first: Array, second: Array) -> Array:
    runs, size, width = first.shape
    both = cupy.empty((runs, size + second.shape[1], width), first.dtype)
    lengths = (party.nbytes // WORD // runs for party in (first, second))
    _launch("join", both.nbytes // WORD, first, second, runs, *lengths, both)
    return both


def take(values: Array, members: Array) -> Array:
    taken = cupy.empty((*members.shape, values.shape[-1]), values.dtype)
    words = values.shape[-1] * values.itemsize // WORD
    _launch("take", members.size * words, values, members, members.size, words, taken)
    return taken


def sort_fronts(objectives: Array) -> tuple[Array, Array]:
    runs, size = shape = objectives.shape[:2]
    order, front = cupy.empty(shape, np.int64), cupy.empty(shape, np.int64)
    crowding, ceilings = cupy.empty(shape), cupy.empty(shape)
    links = cupy.empty((runs, 4, size), np.int64)
    _launch("order_by_objectives", order.size, objectives, runs, size, order)
    _launch("sort_fronts", runs * BLOCK, objectives, order, size, links, ceilings, front, crowding)
    return front, crowding


def best_first(front: Array, crowding: Array, count: int) -> Array:
    order = cupy.empty((len(front), count), np.int64)
    _launch("order_by_standing", front.size, front, crowding, *front.shape, count, order)
    return order


def score_groupings(groupings: Array, edges: Array, volume: Array) -> Array:
    assert len(volume) <= MOST_PARTS
    objectives, threads = cupy.empty((len(groupings), 2)), len(groupings) * BLOCK
    _launch("score_groupings", threads, groupings, edges, volume, len(volume), objectives)
    return objectives


def _launch(name: str, threads: int, *arguments: Any) -> None:
    launch(f"fronts.cu:{name}", 1, threads, *arguments, block=BLOCK)
