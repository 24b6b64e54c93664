"""Passes in which each vector lane owns a row and the prototypes stream past."""

import math

import numpy as np
from numpy import ndarray

from ...utils.jit import kernel
from ..passes import NEGLIGIBLE, TOP
from .distances import PANEL, fill_panel, fill_tile_by_blas, tile_rows
from .simd import LANES, add, load, multiply, splat, store, where_less

EMPTY = np.float32(3e38)  # the cost of a place that no prototype fills
PAIRS = TOP * (TOP + 1) // 2  # of one row's components


@kernel
def _rank_tile(
    tile: ndarray, first: int, offset: ndarray, rate: ndarray, costs: ndarray, names: ndarray
) -> None:
    """Insert prototypes first, first + 1, ... into each lane's four cheapest."""
    for lane in range(0, PANEL, LANES):
        c0, c1 = load(costs, 0, lane), load(costs, 1, lane)
        c2, c3 = load(costs, 2, lane), load(costs, 3, lane)
        n0, n1 = load(names, 0, lane), load(names, 1, lane)
        n2, n3 = load(names, 2, lane), load(names, 3, lane)
        for k in range(len(offset)):
            c = add(splat(offset[k]), multiply(splat(rate[k]), load(tile, k, lane)))
            n = splat(first + k)
            n3 = where_less(c, c2, n2, where_less(c, c3, n, n3))
            c3 = where_less(c, c2, c2, where_less(c, c3, c, c3))
            n2 = where_less(c, c1, n1, where_less(c, c2, n, n2))
            c2 = where_less(c, c1, c1, where_less(c, c2, c, c2))
            n1 = where_less(c, c0, n0, where_less(c, c1, n, n1))
            c1 = where_less(c, c0, c0, where_less(c, c1, c, c1))
            n0 = where_less(c, c0, n, n0)
            c0 = where_less(c, c0, c, c0)
        for place, (c, n) in enumerate(((c0, n0), (c1, n1), (c2, n2), (c3, n3))):
            store(costs, place, lane, c)
            store(names, place, lane, n)


@kernel
def rank(
    rows: ndarray, centers: ndarray, offset: ndarray, rate: ndarray
) -> tuple[ndarray, ndarray]:
    """Each row's TOP cheapest prototypes, and their costs."""
    who, cost = np.empty((len(rows), TOP), np.int32), np.empty((len(rows), TOP), np.float32)
    step = tile_rows(rows.shape[1])
    tile = np.empty((step, PANEL), np.float32)
    panel = np.empty((rows.shape[1], PANEL), np.float32)
    costs = np.empty((TOP, PANEL), np.float32)
    names = np.empty((TOP, PANEL), np.float32)  # float32 holds any prototype's number exactly
    for start in range(0, len(rows), PANEL):
        block = rows[start : start + PANEL]
        fill_panel(block, panel)
        costs.fill(EMPTY)
        names.fill(0)
        for first in range(0, len(centers), step):
            last = first + step
            fill_tile_by_blas(centers[first:last], panel, tile)
            _rank_tile(tile, first, offset[first:last], rate[first:last], costs, names)
        for lane in range(len(block)):
            for place in range(TOP):
                who[start + lane, place] = names[place, lane]
                cost[start + lane, place] = costs[place, lane]
    return who, cost


@kernel
def shares(cost: ndarray, background: float) -> ndarray:
    """Each row's shares for its TOP prototypes, and last for the background."""
    result = np.empty((len(cost), TOP + 1), np.float32)
    for i in range(len(cost)):
        least, total = min(cost[i, 0], background), np.float32(0)
        for place in range(TOP + 1):
            excess = np.float32((cost[i, place] if place < TOP else background) - least)
            weight = np.float32(excess == 0)
            if 0 < excess < NEGLIGIBLE:
                weight = np.float32(math.exp(-excess))
            result[i, place] = weight
            total += weight
        for place in range(TOP + 1):
            result[i, place] /= total
    return result


@kernel
def add_moments(
    rows: ndarray,
    who: ndarray,
    cost: ndarray,
    share: ndarray,
    offset: ndarray,
    rate: ndarray,
    sums: ndarray,
) -> None:
    """Add rows to `sums`, which are laid out as in `Moments`."""
    columns = rows.shape[1]
    for i in range(len(rows)):
        for place in range(TOP):
            k, weight = np.uintp(who[i, place]), np.float64(share[i, place])
            if weight > 0:
                for column in range(columns):
                    sums[k, column] += weight * rows[i, column]
                sums[k, columns] += weight
                sums[k, columns + 1] += weight * (cost[i, place] - offset[k]) / rate[k]


@kernel
def list_contacts(
    who: ndarray, cost: ndarray, share: ndarray, background: int
) -> tuple[ndarray, ndarray]:
    """Terms of the flattened (components, components, 2) table of rows and entropy, by place."""
    places = np.empty(len(who) * (PAIRS + 1), np.int64)
    terms = np.empty(len(places), np.float32)
    own = np.empty(TOP + 1, np.float32)
    size, found = background + 1, 0
    for i in range(len(who)):
        if cost[i, 1] < EMPTY and share[i, TOP] <= 0.5:
            places[found] = 2 * (min(who[i, 0], who[i, 1]) * size + max(who[i, 0], who[i, 1]))
            terms[found] = 1
            found += 1
        if not (share[i, 0] and (share[i, 1] or share[i, TOP])):
            continue
        for p in range(TOP + 1):
            own[p] = share[i, p] * math.log(share[i, p]) if share[i, p] else 0
        for p in range(TOP):
            for q in range(p + 1, TOP + 1):
                a, b = who[i, p], who[i, q] if q < TOP else background
                if share[i, p] and share[i, q] and a != b:
                    both = share[i, p] + share[i, q]
                    places[found] = 2 * (min(a, b) * size + max(a, b)) + 1
                    terms[found] = both * math.log(both) - own[p] - own[q]
                    found += 1
    return places[:found], terms[:found]


@kernel
def add_terms(table: ndarray, places: ndarray, terms: ndarray) -> None:
    for i in range(len(places)):
        table[places[i]] += terms[i]


@kernel
def write_owners(
    who: ndarray, share: ndarray, cluster: ndarray, owner: ndarray, membership: ndarray
) -> None:
    for i in range(len(who)):
        owner[i] = who[i, 0] if share[i, TOP] <= 0.5 else ~who[i, 0]
        total = np.float32(0)
        for place in range(TOP):
            if cluster[who[i, place]] == cluster[who[i, 0]]:
                total += share[i, place]
        membership[i] = min(total, 1)
