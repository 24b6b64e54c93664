"""Passes in which each vector lane owns a row and the components stream past."""

import math

import numpy as np
from numpy import ndarray

from ...utils.jit import kernel
from ..passes import NEGLIGIBLE, STEPS, TOP_K
from .distances import PANEL, fill_panel, fill_tile, tile_rows
from .simd import LANES, add, load, multiply, splat, store, where_less

EMPTY = np.float32(3e38)  # the nll of a place that no component fills
PAIRS = TOP_K * (TOP_K + 1) // 2 + 1  # that one row may list
HASH_FACTOR = 0x61C8864680B583EB  # 2^64 over the square of the golden ratio


@kernel
def _rank_tile(
    tile: ndarray,
    lanes: int,
    first: int,
    offset: ndarray,
    rate: ndarray,
    nlls: ndarray,
    names: ndarray,
) -> None:
    """Insert components first, first + 1, ... into each lane's four likeliest."""
    for lane in range(0, lanes, LANES):
        c0, c1 = load(nlls, 0, lane), load(nlls, 1, lane)
        c2, c3 = load(nlls, 2, lane), load(nlls, 3, lane)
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
            store(nlls, place, lane, c)
            store(names, place, lane, n)


@kernel
def rank(
    rows: ndarray, centers: ndarray, offset: ndarray, rate: ndarray
) -> tuple[ndarray, ndarray]:
    """Each row's TOP_K likeliest components, and their negative log-densities (nll)."""
    component, nll = (
        np.empty((len(rows), TOP_K), np.int32),
        np.empty((len(rows), TOP_K), np.float32),
    )
    step = tile_rows(rows.shape[1])
    tile = np.empty((step, PANEL), np.float32)
    panel = np.empty((rows.shape[1], PANEL), np.float32)
    nlls = np.empty((TOP_K, PANEL), np.float32)
    names = np.empty((TOP_K, PANEL), np.float32)  # float32 holds any component's number exactly
    for start in range(0, len(rows), PANEL):
        block = rows[start : start + PANEL]
        fill_panel(block, panel)
        nlls.fill(EMPTY)
        names.fill(0)
        for first in range(0, len(centers), step):
            last = first + step
            fill_tile(centers[first:last], panel, np.intp(len(block)), tile)
            _rank_tile(tile, len(block), first, offset[first:last], rate[first:last], nlls, names)
        for lane in range(len(block)):
            for place in range(TOP_K):
                component[start + lane, place] = names[place, lane]
                nll[start + lane, place] = nlls[place, lane]
    return component, nll


@kernel
def responsibilities(nll: ndarray, noise_nll: float) -> ndarray:
    """Each row's responsibilities for its TOP_K components, and last for the noise."""
    result = np.empty((len(nll), TOP_K + 1), np.float32)
    for i in range(len(nll)):
        least, total = min(nll[i, 0], noise_nll), np.float32(0)
        for place in range(TOP_K + 1):
            excess = np.float32((nll[i, place] if place < TOP_K else noise_nll) - least)
            weight = np.float32(excess == 0)
            if 0 < excess < NEGLIGIBLE:
                weight = np.float32(math.exp(-excess))
            result[i, place] = weight
            total += weight
        for place in range(TOP_K + 1):
            result[i, place] /= total
    return result


@kernel
def add_moments(
    rows: ndarray,
    component: ndarray,
    nll: ndarray,
    resp: ndarray,
    centers: ndarray,
    offset: ndarray,
    rate: ndarray,
    lengths: ndarray,
    steps: ndarray,
) -> None:
    """Add rows to `steps`, which are laid out as in `Moments`."""
    columns = rows.shape[1]
    for i in range(len(rows)):
        for place in range(TOP_K):
            k, weight = np.uintp(component[i, place]), STEPS * resp[i, place]
            if weight > 0:
                factor = np.float32(weight / lengths[k])
                for column in range(columns):
                    steps[k, column] += np.rint(factor * (rows[i, column] - centers[k, column]))
                d2 = (nll[i, place] - offset[k]) / rate[k]
                steps[k, columns] += np.rint(weight)
                steps[k, columns + 1] += np.rint(weight * d2 / lengths[k] ** 2)


@kernel
def list_overlaps(
    component: ndarray, nll: ndarray, resp: ndarray, noise: int
) -> tuple[ndarray, ndarray]:
    """Pairs of components, and what each adds to the rows and the entropy of `OverlapGraph`."""
    pairs = np.empty((len(component) * PAIRS, 2), np.int32)
    terms, own, found = np.empty(pairs.shape), np.empty(TOP_K + 1, np.float32), 0
    for i in range(len(component)):
        shared = resp[i, 0] > 0 and (resp[i, 1] > 0 or resp[i, TOP_K] > 0)
        counted = nll[i, 1] < EMPTY and resp[i, TOP_K] <= 0.5
        if counted:
            a, b = component[i, 0], component[i, 1]
            pairs[found, 0], pairs[found, 1] = min(a, b), max(a, b)
            terms[found, 0], terms[found, 1] = 1, 0
            found += 1
        if not shared:
            continue
        for p in range(TOP_K + 1):
            own[p] = resp[i, p] * math.log(resp[i, p]) if resp[i, p] else 0
        for p in range(TOP_K):
            for q in range(p + 1, TOP_K + 1):
                a, b = component[i, p], component[i, q] if q < TOP_K else noise
                if resp[i, p] and resp[i, q] and a != b:
                    both = resp[i, p] + resp[i, q]
                    entropy = np.rint((both * math.log(both) - own[p] - own[q]) * STEPS) / STEPS
                    pairs[found, 0], pairs[found, 1] = min(a, b), max(a, b)
                    terms[found, 0], terms[found, 1] = 0, max(entropy, 0)
                    found += 1
    return pairs[:found], terms[:found]


@kernel
def summed_pairs(pairs: ndarray, terms: ndarray) -> tuple[ndarray, ndarray]:
    """Each distinct pair with the sums of its terms, by way of a hash table."""
    bits = 1
    while 1 << bits < 2 * len(pairs):
        bits += 1
    table, found = np.full(1 << bits, -1, np.int32), 0
    distinct, sums = np.empty_like(pairs), np.empty_like(terms)
    for i in range(len(pairs)):
        a, b = pairs[i, 0], pairs[i, 1]
        slot = (((a << 32) + b) * HASH_FACTOR >> 64 - bits) & (len(table) - 1)
        at = table[slot]
        while at >= 0 and (distinct[at, 0] != a or distinct[at, 1] != b):
            slot = (slot + 1) & (len(table) - 1)
            at = table[slot]
        if at < 0:
            table[slot] = at = found
            distinct[at, 0], distinct[at, 1], sums[at, 0], sums[at, 1] = a, b, 0, 0
            found += 1
        sums[at, 0] += terms[i, 0]
        sums[at, 1] += terms[i, 1]
    return distinct[:found].copy(), sums[:found].copy()


@kernel
def write_owners(
    component: ndarray, resp: ndarray, cluster: ndarray, owner: ndarray, membership: ndarray
) -> None:
    for i in range(len(component)):
        owner[i] = component[i, 0] if resp[i, TOP_K] <= 0.5 else ~component[i, 0]
        total = np.float32(0)
        for place in range(TOP_K):
            if cluster[component[i, place]] == cluster[component[i, 0]]:
                total += resp[i, place]
        membership[i] = min(total, 1)
