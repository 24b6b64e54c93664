"""Average linkage on a graph, by the closeness w(A, B) / (volume of A times volume of B).

That is the order in which modularity would merge as its resolution falls (Bonald and others,
2018). Each round merges all pairs that are each other's closest, which gives the same tree as one
pair at a time (Sumengen and others, 2021).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ..backends.combining import concatenating
from ..backends.passes import Spread, parting_forks
from ..graph.communities import as_arrays, contract, stretches
from ..utils.geometry import group_centers
from ..utils.jit import kernel
from ..utils.threads import thread_map
from .nodes import layout, summed, totals, tree_of
from .ward import ward_merges


@dataclass(frozen=True)
class Items:
    """What a tree is built of: anchors, and any of the mixture's clusters that have none."""

    edges: csr_array
    centers: ndarray
    rows: ndarray  # about those that each stands for
    sigma2: ndarray  # their mean d² from it


@dataclass(frozen=True)
class Dendrogram:
    """A tree whose tips are single items."""

    parent: ndarray
    node: ndarray  # of each item


@dataclass(frozen=True)
class Links:
    """How a dendrogram's nodes hang together."""

    volume: ndarray  # (nodes,) the weight of all edges at each one's items
    leak: ndarray  # (nodes,) the share of that which leaves the node: its conductance
    between: ndarray  # (forks,) the weight between the two sides, as a share of all
    strongest: ndarray  # (forks, 2) the items of the heaviest such edge, or -1


def agglomerate(
    items: Items, groupings: Sequence[ndarray], spread: Spread, threads: int = 1
) -> Dendrogram:
    """Each of the `groupings`, from fine to coarse, gives every item a group. Each group becomes
    a node, and each grouping a level. Within a group, what no edge connects merges last, by Ward's
    criterion, and so do the groups of the last grouping.
    """
    graph, names = as_arrays(items.edges), np.arange(len(items.rows))
    piece, merges = np.arange(len(names)), []  # of each item; `names` has an item of each piece

    def by_ward(group: ndarray) -> None:
        if len(np.unique(group)) < len(group):
            centers, rows = (
                group_centers(items.centers, items.rows, piece),
                np.bincount(piece, items.rows),
            )
            for crowded in np.flatnonzero(np.bincount(group) > 1):
                own = np.flatnonzero(group == crowded)
                merges.append(names[own][ward_merges(centers[own], rows[own], spread)])

    for grouping in groupings:
        pairs, joined, graph = _along_edges(graph, grouping[names], threads)
        merges.append(names[pairs])
        piece, names = joined[piece], names[np.unique(joined, return_index=True)[1]]
        by_ward(grouping[names])
        _, first, joined = np.unique(grouping[names], return_index=True, return_inverse=True)
        piece, names, graph = joined[piece], names[first], contract(graph, joined, threads)
    by_ward(np.zeros(len(names), int))
    return Dendrogram(*tree_of(np.concatenate([np.empty((0, 2), int), *merges])))


def links_of(tree: Dendrogram, edges: csr_array) -> Links:
    *lists, degree = as_arrays(edges)
    nodes = layout(tree.parent)
    tips = nodes.first_tip[tree.node], parting_forks(nodes.left, nodes.first_tip)
    met, strongest = _meetings(*lists, tree.parent, tree.node, *tips)
    volume, forks = totals(tree.parent, tree.node, degree), tree.parent[1::2]
    leak = np.clip(1 - summed(tree.parent, met) / np.maximum(volume, 1e-300), 0, 1)
    return Links(volume, leak, met[forks] / max(volume[0], 1e-300), strongest[forks])


def _along_edges(
    graph: tuple[ndarray, ...], group: ndarray, threads: int
) -> tuple[ndarray, ndarray, tuple[ndarray, ...]]:
    """The merges within groups, closest first; each node's connected piece; and their graph."""
    names, piece, group = np.arange(len(group)), np.arange(len(group)), group.astype(np.int32)
    pairs, heights = [np.empty((0, 2), int)], [np.empty(0)]
    lowest = np.full(len(names), np.inf)  # so that rounding never puts a merge before its parts
    while True:
        spans = zip(*stretches(graph[0], threads), strict=True)
        found = thread_map(threads, partial(_partners, *graph, group), *spans)
        partner, closeness = concatenating(found)
        every = np.arange(len(names))
        if not closeness.any():
            order = np.argsort(-np.concatenate(heights), kind="stable")
            return np.concatenate(pairs)[order], piece, graph
        kept = np.flatnonzero((partner[partner] == every) & (partner > every))
        kept = kept if len(kept) else np.array([closeness.argmax()])  # rounding made a circle
        gone = partner[kept]
        lowest[kept] = np.minimum(closeness[kept], np.minimum(lowest[kept], lowest[gone]))
        pairs.append(np.column_stack([names[kept], names[gone]]))
        heights.append(lowest[kept])
        stays = np.ones(len(names), bool)
        stays[gone], every[gone] = False, kept
        joined = (np.cumsum(stays) - 1)[every]
        names, group, lowest = names[stays], group[stays], lowest[stays]
        piece, graph = joined[piece], contract(graph, joined, threads)


@kernel
def _partners(
    starts: ndarray,
    ends: ndarray,
    weights: ndarray,
    volume: ndarray,
    group: ndarray,
    low: int,
    high: int,
) -> tuple[ndarray, ndarray]:
    """For the nodes from `low` up to `high`: the closest neighbour in the same group, and their
    closeness; 0 if there is none.
    """
    partner, closeness = np.zeros(high - low, np.int64), np.zeros(high - low)
    for node in range(low, high):
        best, most = node, 0.0
        for edge in range(starts[node], starts[node + 1]):
            other: int = np.int64(ends[edge])  # type: ignore[assignment]
            if (
                weights[edge] >= most * volume[other]
                and other != node
                and group[other] == group[node]
            ):
                near = weights[edge] / max(volume[other], 1e-30)
                if near > most or other < best:
                    best, most = other, near
        partner[node - low], closeness[node - low] = best, most / max(volume[node], 1e-30)
    return partner, closeness


@kernel
def _meetings(
    starts: ndarray,
    ends: ndarray,
    weights: ndarray,
    parent: ndarray,
    node: ndarray,
    tip: ndarray,
    parting: ndarray,
) -> tuple[ndarray, ndarray]:
    """For each node, the edges whose two ends first meet there: their weight, and the heaviest.

    Each edge is listed at both of its ends, and is followed from one.
    """
    met, heaviest = np.zeros(len(parent)), np.zeros(len(parent))
    strongest = np.zeros((len(parent), 2), np.int64)
    strongest -= 1
    for item in range(len(node)):
        for edge in range(starts[item], starts[item + 1]):
            other = np.int64(ends[edge])
            if other > item:
                continue
            a, low, high = node[item], min(tip[item], tip[other]), max(tip[item], tip[other])
            if low < high:
                k = (np.float32(high - low).view(np.int32) >> 23) - 127  # its highest bit
                a = parent[min(parting[k, low], parting[k, high - (1 << k)])]
            met[a] += weights[edge] * (1 + (other < item))
            if other < item and weights[edge] > heaviest[a]:
                heaviest[a], strongest[a, 0], strongest[a, 1] = weights[edge], item, other
    return met, strongest
