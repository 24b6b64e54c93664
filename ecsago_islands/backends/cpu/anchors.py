"""Weighs each row's nearest anchors, and lets those vote among flat clusters."""

from functools import partial
from itertools import pairwise

import numpy as np
from numpy import ndarray

from ...utils.jit import kernel
from ..passes import NEAREST_ANCHORS
from .distances import PANEL, fill_panel, fill_tile, tile_rows
from .mixtures import rank
from .routing import Met
from .simd import LANES, less_bits, load, splat, store, where_less


def nearest_met(places: int, rows: ndarray, met: Met) -> tuple[ndarray, ...]:
    """As `Passes.nearest_anchors`."""
    names, d2, ones = [], [], np.ones(len(met.centers), np.float32)
    for first, last in pairwise(met.starts):
        found = rank(rows, met.centers[first:last], 0 * ones[first:last], ones[first:last])
        names.append(met.names.take(first + found[0][:, :places]))
        d2.append(found[1][:, :places])
    return np.hstack(names), np.hstack(d2)


def weighed(rows: ndarray, met: Met) -> tuple[ndarray, ...]:
    """As `Passes.anchor_weights`, and then the d² of the nearest anchor in each set."""
    nearest, weights, d2 = _weigh(rows, met.centers, met.starts)
    return met.names.take(nearest), weights, d2


@kernel
def _weigh(rows: ndarray, centers: ndarray, starts: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Each vector lane owns a row, and the anchors stream past."""
    width, step = (len(starts) - 1) * NEAREST_ANCHORS, tile_rows(rows.shape[1])
    nearest = np.empty((len(rows), width), np.int32)
    weights = np.empty((len(rows), width), np.float32)
    d2 = np.empty((len(rows), len(starts) - 1), np.float32)
    tile, panel = np.empty((step, PANEL), np.float32), np.empty((rows.shape[1], PANEL), np.float32)
    least = np.empty((NEAREST_ANCHORS, PANEL), np.float32)
    names = np.empty((NEAREST_ANCHORS, PANEL), np.float32)  # exact for any anchor's number
    for top in range(0, len(rows), PANEL):
        block = rows[top : top + PANEL]
        fill_panel(block, panel)
        for group in range(len(starts) - 1):
            least.fill(np.inf)
            names.fill(starts[group])
            for first in range(starts[group], starts[group + 1], step):
                some = centers[first : min(first + step, starts[group + 1])]
                fill_tile(some, panel, np.intp(len(block)), tile)
                _insert(tile, len(some), len(block), first, least, names)
            for lane in range(len(block)):
                row, place = top + lane, group * NEAREST_ANCHORS
                for k in range(NEAREST_ANCHORS):
                    nearest[row, place + k] = names[k, lane]
                    weights[row, place + k] = exact_d2(rows, row, centers, int(names[k, lane]))
                d2[row, group] = weights[row, place]
                _to_weights(weights, row, place)
    return nearest, weights, d2


@kernel
def _insert(
    tile: ndarray, count: int, lanes: int, first: int, least: ndarray, names: ndarray
) -> None:
    """Insert anchors first, first + 1, ... into each lane's sorted list of the nearest."""
    for lane in range(0, lanes, LANES):
        for k in range(count):
            d2, name = load(tile, k, lane), splat(first + k)
            if less_bits(d2, load(least, NEAREST_ANCHORS - 1, lane)):
                for place in range(NEAREST_ANCHORS - 1, -1, -1):
                    here = load(least, place, lane)
                    new_d2 = where_less(d2, here, d2, here)
                    new_name = where_less(d2, here, name, load(names, place, lane))
                    if place:
                        above = load(least, place - 1, lane)
                        new_d2 = where_less(d2, above, above, new_d2)
                        new_name = where_less(d2, above, load(names, place - 1, lane), new_name)
                    store(least, place, lane, new_d2)
                    store(names, place, lane, new_name)


@partial(kernel, fastmath={"reassoc", "contract"})
def exact_d2(rows: ndarray, row: int, centers: ndarray, anchor: int) -> float:
    total = 0.0
    for column in range(rows.shape[1]):
        gap = np.float64(rows[row, column]) - np.float64(centers[anchor, column])
        total += gap * gap
    return total


@kernel
def _to_weights(d2: ndarray, row: int, first: int) -> None:
    farthest = total = 0.0
    for place in range(first, first + NEAREST_ANCHORS):
        farthest = max(farthest, d2[row, place])
    for place in range(first, first + NEAREST_ANCHORS):
        total += farthest - d2[row, place]
    for place in range(first, first + NEAREST_ANCHORS):
        d2[row, place] = (farthest - d2[row, place]) / total if total else 1 / NEAREST_ANCHORS


@kernel
def vote(nearest: ndarray, weights: ndarray, cluster: ndarray) -> ndarray:
    """The cluster whose anchors hold most of each row's weight; in a tie, that of the first anchor
    with any weight.
    """
    labels = np.empty(len(nearest), np.int32)
    held, sets = np.zeros(len(cluster)), nearest.shape[1] // NEAREST_ANCHORS
    for row in range(len(nearest)):
        first, most = cluster[nearest[row, 0]], 0.0
        for place in range(nearest.shape[1]):
            most += weights[row, place] * (cluster[np.uint32(nearest[row, place])] == first)
        if most > 0.501 * sets:  # as for most rows, no other cluster can win
            labels[row] = first
            continue
        for place in range(nearest.shape[1]):
            held[cluster[nearest[row, place]]] += weights[row, place]
        most, winner = -1.0, 0
        for place in range(nearest.shape[1]):
            anchor = nearest[row, place]
            total = held[cluster[anchor]]
            if weights[row, place] and (total > most or (total == most and anchor < winner)):
                most, winner = total, anchor
        for place in range(nearest.shape[1]):
            held[cluster[nearest[row, place]]] = 0
        labels[row] = cluster[winner]
    return labels
