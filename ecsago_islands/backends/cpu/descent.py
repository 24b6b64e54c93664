"""Takes rows down the tree, as `Descent` and `Cut` define it."""

import numpy as np
from numpy import ndarray

from ...utils.jit import kernel
from ..passes import NEAREST_ANCHORS, TOP_K, Cut, Descent
from . import mixtures


def place(
    arrays: tuple[ndarray, ...], descent: Descent, cut: Cut, rows: ndarray, *weighed: ndarray
) -> tuple[ndarray, ...]:
    """As `Passes.place`. `arrays` are the components' centres, offsets and rates, in float32. With
    voters, the rows come `weighed`.
    """
    component, nll = mixtures.rank(rows, *arrays)
    resp = mixtures.responsibilities(nll, float(descent.components.noise_nll))
    owner, membership = np.empty(len(rows), np.int32), np.empty(len(rows), np.float32)
    mixtures.write_owners(component, resp, cut.family, owner, membership)
    likeliest = component[:, 0]
    far2, node = descent.far2.take(likeliest), descent.start.take(likeliest)
    d2 = np.maximum(nll[:, 0] - arrays[1].take(likeliest), 0) / arrays[2].take(likeliest)
    with np.errstate(over="ignore"):
        remoteness = np.divide(d2, far2, np.zeros_like(d2), where=far2 > 0)
    if voters := descent.voters:
        nearest, weights, d2 = weighed
        first = nearest[:, ::NEAREST_ANCHORS]
        with np.errstate(over="ignore"):
            by_sets = np.maximum(d2, voters.floor2.take(first)) / voters.far2.take(first)
            remoteness = np.where(far2 > 0, remoteness, by_sets.mean(axis=1))
        tips = voters.tip.take(nearest)
        tip = descend(tips, weights, node, descent.left, descent.first_tip, descent.end_tip)
        _count_votes(tips, weights, tip, cut.label, cut.depth, membership)
    else:
        tip = descent.first_tip.take(node)
    label, leaf, near = cut.label.take(tip), cut.leaf.take(tip), remoteness <= 1
    if descent.labels_noise:
        noise = (resp[:, TOP_K] > 0.5) | ~near
        label[noise] = leaf[noise] = -1
    remoteness = np.fmin(remoteness, np.float32(1e30))
    return label, np.where(near, membership, 0), leaf, remoteness / (1 + remoteness)


@kernel
def descend(
    tips: ndarray, weights: ndarray, start: ndarray, left: ndarray, first: ndarray, end: ndarray
) -> ndarray:
    """Each row's tip, given its anchors' `tips` and its `start` node.

    Weights are summed only at the forks that part the row's anchors.
    """
    found = np.empty(len(tips), np.int32)
    for row in range(len(tips)):
        node = start[row]
        low, high = end[node], first[node]  # of the row's tips that are still in the race
        stale = True
        while left[node] >= 0:
            middle = first[left[node] + 1]
            if stale or low < middle <= high:
                low, high, lead = end[node], first[node], 0.0
                for place in range(tips.shape[1]):
                    tip = tips[row, place]
                    if first[node] <= tip < end[node] and weights[row, place] > 0:
                        low, high = min(low, tip), max(high, tip)
                        lead += weights[row, place] if tip >= middle else -weights[row, place]
                stale, right = low < middle <= high, lead > 0
            else:
                right = middle <= high
            node = left[node] + right
        found[row] = first[node]
    return found


@kernel
def _count_votes(
    tips: ndarray,
    weights: ndarray,
    own: ndarray,
    label: ndarray,
    depth: ndarray,
    membership: ndarray,
) -> None:
    for row in range(len(tips)):
        if depth[own[row]] >= 0:
            held = 0.0
            for place in range(tips.shape[1]):
                tip = tips[row, place]
                held += (label[tip] == label[own[row]]) * weights[row, place] * depth[tip]
            membership[row] *= min(held * NEAREST_ANCHORS / tips.shape[1], 1)
