"""Takes rows down the tree, as `Descent` and `Cut` define it."""

import numpy as np
from numpy import ndarray

from ...utils.jit import kernel
from ..passes import NEAREST_ANCHORS, TOP_K, Cut, Descent
from . import mixtures


def place(
    arrays: tuple[ndarray, ...],
    descent: Descent,
    parting: ndarray,
    cut: Cut,
    rows: ndarray,
    *weighed: ndarray,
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
        tip = descend(tips, weights, node, parting, descent.first_tip, descent.end_tip)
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
    tips: ndarray, weights: ndarray, start: ndarray, parting: ndarray, first: ndarray, end: ndarray
) -> ndarray:
    """Each row's tip, given its anchors' `tips`, its `start` node and the `parting_forks`."""
    found, racing = np.empty(len(tips), np.int32), np.empty(tips.shape[1] + 1, np.int32)
    votes = np.empty(tips.shape[1] + 1, np.float32)
    for row in range(len(tips)):
        floor, ceiling, count = first[start[row]], end[start[row]], tips.shape[1]
        for place in range(count):
            racing[place], votes[place] = tips[row, place], weights[row, place]
        while True:
            low, high, kept = ceiling, floor, 0
            for place in range(count):  # without a branch
                tip, vote = racing[place], votes[place]
                stays = (floor <= tip) & (tip < ceiling) & (vote > 0)
                low, high = min(low, tip if stays else low), max(high, tip if stays else high)
                racing[kept], votes[kept] = tip, vote
                kept += stays
            if low >= high:
                break
            k, lead, count = 0, 0.0, kept
            while 2 << k <= high - low:
                k += 1
            middle = first[min(parting[k, low], parting[k, high - (1 << k)]) + 1]
            for place in range(count):
                lead += votes[place] if racing[place] >= middle else -votes[place]
            floor, ceiling = (middle, ceiling) if lead > 0 else (floor, middle)
        found[row] = high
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
