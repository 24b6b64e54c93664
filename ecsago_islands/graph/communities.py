"""Modularity communities of a weighted graph, over a range of resolutions.

This is the Louvain method (Blondel and others, 2008) with a resolution (Reichardt and Bornholdt,
2006), and with Leiden's cutting of communities into parts (Traag and others, 2019). Each level
starts from the next finer one and opens no new community. So levels are nearly nested, and the
count never falls as the resolution rises.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.sparse import csr_array

from ..utils.jit import kernel
from ..utils.threads import thread_map

MAX_SWEEPS = 32  # a guard only: sweeps end when no node moves
# A larger graph has single nodes moved only at its finest levels, and then tight parts.
MOST_NODES, FULL_LEVELS = 1 << 13, 2
THREAD_EDGES = 1 << 17  # at least, or handing them to a thread takes longer than the work


def community_levels(
    graph: csr_array, resolutions: ndarray, rng: Generator, threads: int = 1
) -> ndarray:
    """Each node's community at each of the rising `resolutions`, of shape (levels, nodes)."""
    arrays, nodes = as_arrays(graph), graph.shape[0]
    penalties, node = resolutions / arrays[3].sum(), np.arange(nodes, dtype=np.int32)

    def levels(penalties: ndarray, community: ndarray) -> ndarray:
        orders = np.array([rng.permutation(len(community)) for _ in penalties])
        return _levels(arrays, community.copy(), penalties, orders)

    if nodes <= MOST_NODES or len(penalties) <= FULL_LEVELS:
        return levels(penalties, node)
    fine = levels(penalties[-FULL_LEVELS:], node)
    community = fine[0]
    while len(community) > MOST_NODES:
        part, order = np.arange(len(community), dtype=np.int32), rng.permutation(len(community))
        count = _move_nodes(arrays, part, community, penalties[-FULL_LEVELS], 1, order)
        if count == len(part):
            break
        arrays, node = contract(arrays, part, threads), part[node]
        community = community[np.unique(part, return_index=True)[1]]
    return np.vstack([levels(penalties[:-FULL_LEVELS], community)[:, node], fine])


def contracted(graph: csr_array, community: ndarray, threads: int = 1) -> csr_array:
    """The graph whose nodes are the communities."""
    starts, ends, weights, volume = contract(as_arrays(graph), community, threads)
    return csr_array((weights, ends, starts), shape=(len(volume), len(volume)))


def contract(graph: tuple[ndarray, ...], community: ndarray, threads: int) -> tuple[ndarray, ...]:
    """The same, from and to `as_arrays`."""
    count, community = int(community.max()) + 1, community.astype(np.int32)
    before = np.append(0, np.cumsum(np.bincount(community, np.diff(graph[0]))))
    parts = thread_map(
        threads, lambda own: _contract(graph, community, count, *own), stretches(before, threads)
    )
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum(np.concatenate([[0], *(np.diff(part[0]) for part in parts)]))
    lists = thread_map(threads, np.concatenate, list(zip(*parts, strict=True))[1:])
    return starts.astype(np.uint32), *lists


def stretches(before: ndarray, threads: int) -> list[tuple[int, int]]:
    """Of nodes, for threads to share, given the count of edges `before` each and in all."""
    shares = np.linspace(0, before[-1], 1 + min(threads, 1 + int(before[-1]) // THREAD_EDGES))
    return list(pairwise([0, *np.searchsorted(before, shares[1:-1]).tolist(), len(before) - 1]))


def cut_and_concentration(graph: csr_array, community: ndarray) -> ndarray:
    """The share of the weight between communities, and the sum of their squared volume shares.

    Modularity is 1 minus both.
    """
    staying, degree = walk(graph, community, 1)
    shares = np.bincount(community, degree) / degree.sum()
    return np.array([1 - staying @ degree / degree.sum(), shares @ shares])


def walk(graph: csr_array, community: ndarray, steps: int) -> tuple[ndarray, ndarray]:
    """For each node, the chance that so many random steps stay in its community, and its degree."""
    return _walk(*_csr(graph), community.astype(np.int32), steps)


def _csr(graph: csr_array) -> tuple[ndarray, ndarray, ndarray]:
    """Unsigned, which Numba indexes faster by."""
    starts, ends = (np.asarray(a, np.int32).view(np.uint32) for a in (graph.indptr, graph.indices))
    return starts, ends, np.asarray(graph.data, np.float32)


def as_arrays(graph: csr_array) -> tuple[ndarray, ...]:
    """A graph as the kernels take it: its CSR arrays and its nodes' volumes."""
    return *_csr(graph), walk(graph, np.zeros(graph.shape[0]), 1)[1]


@kernel
def _levels(whole: Any, community: ndarray, penalties: ndarray, orders: ndarray) -> ndarray:
    """At each level, cut the communities into tight parts and move those as wholes, again and
    again. Then undo each cut, and move its smaller nodes.
    """
    levels, anywhere = np.empty(orders.shape, np.int32), np.zeros(orders.shape[1], np.int32)
    first, once, fully = np.intp(0), np.intp(1), np.intp(MAX_SWEEPS)
    for level in range(len(penalties) - 1, -1, -1):
        graph, penalty, order = whole, penalties[level], orders[level]
        finer = []
        while True:
            part = _singles(len(community))
            count = _move_nodes(graph, part, community, penalty, once, order)
            if count == len(part):
                _move_nodes(graph, community, anywhere, penalty, fully, order)
                break
            finer.append((graph, part))
            graph = _contract(graph, part, count, first, count)
            inherited = np.empty(count, np.int32)
            for node in range(len(part)):
                inherited[part[node]] = community[node]
            community = inherited
            _move_nodes(graph, community, anywhere, penalty, fully, order)
        while len(finer):
            graph, part = finer.pop()
            for node in range(len(part)):
                part[node] = community[part[node]]
            community = part
            _move_nodes(graph, community, anywhere, penalty, fully, order)
        for node in range(len(community)):
            levels[level, node] = community[node]
    return levels


@kernel
def _singles(nodes: int) -> ndarray:
    community = np.empty(nodes, np.int32)
    for node in range(nodes):
        community[node] = node
    return community


@kernel
def _move_nodes(
    graph: Any, community: ndarray, region: ndarray, penalty: float, sweeps: int, order: ndarray
) -> int:
    """Move each node to the neighbouring community that gains most, until none gains. Then number
    the communities without gaps, and return their count.

    A node sees only its own `region`. After the first sweep, only the nodes that have seen a
    neighbour move are visited. `order` may list more nodes than there are.
    """
    starts, ends, weights, volume = graph
    nodes = len(volume)
    total, link, strengths = np.zeros(nodes), np.zeros(nodes), np.zeros(nodes + 1)
    settled, seen = np.zeros(len(order), np.int32), np.zeros(nodes + 1, np.int32)
    for node in range(nodes):
        total[community[node]] += volume[node]
    for _ in range(sweeps):
        moves = 0
        for node in order:
            if node >= nodes or settled[node]:
                continue
            home, mine, found, inside = community[node], region[node], np.uint64(0), 0.0
            for edge in range(starts[node], starts[node + 1]):  # without a branch
                end = ends[edge]
                counts = (end != node) & (region[end] == mine)
                seen[found], strengths[found] = community[end], weights[edge]
                inside += weights[edge] * (counts & (community[end] == home))
                found += np.uint64(counts & (community[end] != home))
            for place in range(found):
                link[np.uint32(seen[place])] += strengths[place]
            total[home] -= volume[node]
            best, cost = home, penalty * volume[node]
            most = inside - cost * total[home]
            for place in range(found):
                other = np.uint32(seen[place])
                gain = link[other] - cost * total[other]
                if gain > most and link[other] > 0:
                    best, most = seen[place], gain
                link[other] = 0
            total[best] += volume[node]
            if best != home and sweeps > 1:
                moves += 1
                for edge in range(starts[node], starts[node + 1]):
                    settled[ends[edge]] &= community[ends[edge]] == best
            community[node], settled[node] = best, 1
        if not moves:
            break

    number, count = np.zeros(nodes, np.int32), 0
    for node in range(nodes):
        number[community[node]] = 1
    for name in range(nodes):
        number[name], count = count, count + number[name]
    for node in range(nodes):
        community[node] = number[community[node]]
    return count


@kernel
def _contract(graph: Any, community: ndarray, count: int, low: int, high: int) -> Any:
    """Of the graph of so many communities, the part of those from `low` up to `high`."""
    starts, ends, weights, volume = graph
    first, following = np.zeros(count, np.int32), np.zeros(len(volume), np.int32)  # from 1
    room = 0
    for node in range(len(volume)):
        if low <= community[node] < high:
            following[node], first[community[node]] = first[community[node]], node + 1
            room += int(starts[node + 1] - starts[node])
    others, sums = np.empty(room + 1, np.uint32), np.empty(room, np.float32)
    bounds, totals = np.empty(high - low + 1, np.uint32), np.zeros(high - low)
    link, met, filled = np.zeros(count), np.zeros(count, np.int32), np.uint64(0)
    for own in range(low, high):
        bounds[own - low], node = filled, first[own] - 1
        while node >= 0:
            for edge in range(starts[node], starts[node + 1]):
                other = others[filled] = np.uint32(community[ends[edge]])
                filled += np.uint64(met[other] <= own)
                met[other] = own + 1
                link[other] += weights[edge]
            totals[own - low] += volume[node]
            node = following[node] - 1
        for place in range(np.uint64(bounds[own - low]), filled):
            sums[place], link[others[place]] = link[others[place]], 0
    bounds[high - low] = filled
    return bounds, others[:filled], sums[:filled], totals


@partial(kernel, fastmath={"reassoc", "contract"})
def _walk(
    starts: ndarray, ends: ndarray, weights: ndarray, community: ndarray, steps: int
) -> tuple[ndarray, ndarray]:
    nodes = len(community)
    chance, after, degree = np.zeros(nodes), np.zeros(nodes), np.zeros(nodes)
    chance.fill(1)
    for _ in range(steps):
        for node in range(nodes):
            own, total, inside = community[node], 0.0, 0.0
            for edge in range(starts[node], starts[node + 1]):
                total += weights[edge]
                inside += weights[edge] * chance[ends[edge]] * (community[ends[edge]] == own)
            after[node], degree[node] = inside / total if total else 1, total
        chance, after = after, chance
    return chance, degree
