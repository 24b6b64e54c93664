"""A node's stability: its best Jaccard index in each set of anchors' own tree, averaged."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..backends.cpu.descent import descend
from ..backends.groups import members_of
from ..backends.passes import parting_forks
from ..graph.anchors import AnchorGraph
from ..utils.jit import kernel
from ..utils.threads import thread_map
from .agglomeration import Dendrogram
from .nodes import layout


@dataclass(frozen=True)
class Ordered:
    """The graph's rows in a tree, ordered so that each node's are one stretch."""

    parent: ndarray
    node: ndarray  # of each row
    order: ndarray
    first: ndarray  # of each node's stretch
    end: ndarray


def ordered(parent: ndarray, node: ndarray) -> Ordered:
    tips = layout(parent)
    order, before = members_of(tips.first_tip.take(node), int(tips.end_tip[0]))
    return Ordered(parent, node, order, before[tips.first_tip], before[tips.end_tip])


def voted(
    graph: AnchorGraph, tree: Dendrogram, start: ndarray | None = None, threads: int = 1
) -> ndarray:
    """The item that each of the graph's rows descends to, from its `start` or from the root."""
    nodes = layout(tree.parent)
    tip, parting = nodes.first_tip[tree.node], parting_forks(nodes.left, nodes.first_tip)
    start = np.zeros(len(graph.nearest), np.int32) if start is None else start

    def reached(nearest: ndarray, *own: ndarray) -> ndarray:
        return descend(tip.take(nearest), *own, parting, nodes.first_tip, nodes.end_tip)

    parts = (np.array_split(array, threads) for array in (graph.nearest, graph.weights, start))
    return np.argsort(tip)[np.concatenate(thread_map(threads, reached, *parts))]


def stability(own: Ordered, others: list[Ordered], threads: int) -> ndarray:
    def match(other: Ordered) -> ndarray:
        place = np.empty(len(other.order), np.int64)
        place[other.order] = np.arange(len(place))
        theirs = other.parent, other.node[other.order], other.first, other.end
        return _best_jaccard(own.parent, own.first, own.end, place[own.order], *theirs)

    return np.mean(thread_map(threads, match, others), axis=0)


@kernel
def _best_jaccard(
    parent: ndarray,
    first: ndarray,
    end: ndarray,
    places: ndarray,
    their_parent: ndarray,
    their_node: ndarray,
    their_first: ndarray,
    their_end: ndarray,
) -> ndarray:
    """`places` are our rows' places in the other tree's order. From the tips up, each node's are
    sorted. A node that holds most of them holds their median, so only those are tried.
    """
    best, spare, fork = (
        np.zeros(len(parent)),
        np.zeros(len(places), np.int64),
        np.zeros(len(parent), np.int64),
    )
    for node in range(len(parent) - 1, -1, -1):
        low, high = first[node], end[node]
        if node and node % 2 == 0:
            fork[parent[node]] = node
        if fork[node]:
            _merge_runs(places, spare, low, first[fork[node]], high)
        else:
            width = 1
            while width < high - low:
                for start in range(low, high - width, 2 * width):
                    _merge_runs(places, spare, start, start + width, min(start + 2 * width, high))
                width *= 2
        other = their_node[places[(low + high) // 2]] if high > low else -1
        while other >= 0:
            a, b = their_first[other], their_end[other]
            both = _below(places, low, high, b) - _below(places, low, high, a)
            best[node] = max(best[node], both / (high - low + b - a - both))
            beaten = both == high - low or high - low < best[node] * (b - a)  # and so all above
            other = -1 if beaten else their_parent[other]
    return best


@kernel
def _merge_runs(values: ndarray, spare: ndarray, low: int, middle: int, high: int) -> None:
    """In unsigned numbers, which Numba indexes faster by."""
    i, j, one = np.uint64(low), np.uint64(middle), np.uint64(1)
    while i < middle and j < high and values[i] < values[j]:
        i += one
    for moved in range(i, j):
        spare[moved] = values[moved]
    place, half, end = i, j, np.uint64(high)
    while i < half:
        if j < end and values[j] < spare[i]:
            values[place], j = values[j], j + one
        else:
            values[place], i = spare[i], i + one
        place += one


@kernel
def _below(values: ndarray, low: int, high: int, bound: int) -> int:
    """The place in a sorted stretch of its first value that is not under `bound`."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < bound else (low, middle)
    return low
