"""Modularity communities of a weighted graph, over a range of resolutions.

This is the Louvain method (Blondel and others, 2008) with a resolution (Reichardt and Bornholdt,
2006), and with Leiden's cutting of communities into parts (Traag and others, 2019). Each level
starts from the next finer one and opens no new community. So levels are nearly nested, and the
count never falls as the resolution rises.
"""

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.sparse import csr_array

from ..utils.jit import kernel
from .merging import renumbered

MAX_SWEEPS = 32  # a guard only: sweeps end when no node moves


def community_levels(graph: csr_array, resolutions: ndarray, rng: Generator) -> ndarray:
    """Each node's community at each of the rising `resolutions`, of shape (levels, nodes)."""
    community = np.arange(graph.shape[0], dtype=np.int32)
    levels = np.empty((len(resolutions), len(community)), np.int32)
    volume = graph.sum(axis=1, dtype=np.float64)
    for level in reversed(range(len(resolutions))):
        penalty = resolutions[level] / volume.sum()
        levels[level] = community = _improved(graph, volume, community, penalty, rng)
    return levels


def contracted(graph: csr_array, community: ndarray) -> csr_array:
    """The graph whose nodes are the communities."""
    count, members = community.max() + 1, np.argsort(community, kind="stable")
    arrays = _contract(graph.indptr, graph.indices, graph.data, community, members, count)
    return csr_array(arrays, shape=(count, count))


def cut_and_concentration(graph: csr_array, community: ndarray) -> ndarray:
    """The share of the weight between communities, and the sum of their squared volume shares.

    Modularity is 1 minus both.
    """
    coarse = contracted(graph, community)
    volume = coarse.sum(axis=1, dtype=np.float64)
    inside, total = coarse.diagonal().sum(dtype=np.float64), volume.sum()
    return np.array([1 - inside / total, volume @ volume / total**2])


def locally_improved(
    graph: csr_array, community: ndarray, resolution: float, rng: Generator
) -> ndarray:
    """After moving single nodes, until no move raises the modularity."""
    volume, anywhere = graph.sum(axis=1, dtype=np.float64), np.zeros_like(community)
    return _moved(graph, volume, community, anywhere, resolution / volume.sum(), MAX_SWEEPS, rng)


def _improved(
    graph: csr_array, volume: ndarray, community: ndarray, penalty: float, rng: Generator
) -> ndarray:
    """Cut the communities into tight parts, move those as wholes, and then move single nodes."""
    singles = np.arange(len(community), dtype=np.int32)
    part = _moved(graph, volume, singles, community, penalty, 1, rng)
    count = part.max() + 1
    if count < len(community):
        start = np.empty(count, np.int32)
        start[part] = community
        coarse, sizes = contracted(graph, part), np.bincount(part, volume)
        start = _moved(coarse, sizes, start, np.zeros_like(start), penalty, MAX_SWEEPS, rng)
        community = _improved(coarse, sizes, start, penalty, rng)[part]
    return _moved(graph, volume, community, np.zeros_like(singles), penalty, MAX_SWEEPS, rng)


def _moved(
    graph: csr_array,
    volume: ndarray,
    community: ndarray,
    region: ndarray,
    penalty: float,
    sweeps: int,
    rng: Generator,
) -> ndarray:
    order, moved = rng.permutation(len(community)), community.copy()
    arrays = graph.indptr, graph.indices, graph.data
    _move_nodes(*arrays, volume, moved, region, penalty, sweeps, order)
    return renumbered(moved)


@kernel
def _move_nodes(
    starts: ndarray,
    ends: ndarray,
    weights: ndarray,
    volume: ndarray,
    community: ndarray,
    region: ndarray,
    penalty: float,
    sweeps: int,
    order: ndarray,
) -> None:
    """Move each node to the neighbouring community that gains most, until none gains.

    A node sees only its own `region`. After the first sweep,
    only the nodes that have seen a neighbour move are visited.
    """
    nodes = len(volume)
    total, link = np.zeros(nodes), np.zeros(nodes)
    settled, seen = np.zeros(nodes, np.bool_), np.zeros(nodes, np.uint32)
    for node in range(nodes):
        total[community[node]] += volume[node]
    for _ in range(sweeps):
        for node in order:
            if settled[node]:
                continue
            settled[node] = True
            neighbors = ends[starts[node] : starts[node + 1]]
            strengths, mine = weights[starts[node] : starts[node + 1]], region[node]
            for edge in range(len(neighbors)):
                neighbor = np.uint32(neighbors[edge])  # unsigned, which Numba indexes faster by
                counts = (neighbor != node) & (region[neighbor] == mine)
                seen[edge] = community[neighbor]
                link[seen[edge]] += strengths[edge] * counts
            home = best = community[node]
            total[home] -= volume[node]
            cost = penalty * volume[node]
            most = link[home] - cost * total[home]
            for other in seen[: len(neighbors)]:
                gain = link[other] - cost * total[other]
                if gain > most and link[other] > 0:
                    best, most = np.int32(other), gain
                link[other] = 0
            total[best] += volume[node]
            if best != home:
                community[node] = best
                for edge in range(len(neighbors)):
                    settled[np.uint32(neighbors[edge])] &= seen[edge] == best
                settled[node] = True


@kernel
def _contract(
    starts: ndarray,
    ends: ndarray,
    weights: ndarray,
    community: ndarray,
    members: ndarray,
    count: int,
) -> tuple[ndarray, ndarray, ndarray]:
    """The CSR arrays of the graph of communities. `members` lists the nodes by community."""
    sums, others = np.zeros(len(ends), weights.dtype), np.zeros(len(ends), ends.dtype)
    bounds, place = np.zeros(count + 1, starts.dtype), np.zeros(count, np.int64)
    filled = 0
    for node in members:
        own = community[node]
        for edge in range(starts[node], starts[node + 1]):
            other = community[ends[edge]]
            if place[other] <= bounds[own]:  # a place counts from 1
                others[filled] = other
                filled += 1
                place[other] = filled
            sums[place[other] - 1] += weights[edge]
        bounds[own + 1] = filled
    return sums[:filled], others[:filled], bounds
