"""Groupings of the parts, as genes: each part holds its cluster's name."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from ...backends.cpu import fronts as on_cpu
from ...backends.front_steps import Array, FrontSteps
from .nsga import Breed, Runs
from .parts import Parts

BREEDING_DRAWS = 3
OPERATOR_SHARES = (0.4, 0.15, 0.15)  # of MOVE, MERGE and SPLIT; CROSS has the rest


def scorer(parts: Parts, steps: FrontSteps) -> Callable[[Array], Runs]:
    """Scores int16 genes on the device. The objectives are the count of clusters and the misfit."""
    pairs, rows = steps.put(parts.pairs), steps.put(parts.rows)

    def score(genes: Array) -> Runs:
        objectives = steps.score_groupings(genes.reshape(-1, len(rows)), pairs, rows)
        return Runs(genes, objectives.reshape(*genes.shape[:-1], 2))

    return score


def scored(genes: ndarray, parts: Parts) -> Runs:
    """A scored copy, on the host."""
    return scorer(parts, on_cpu)(np.array(genes, np.int16, order="C"))


def greedy_merging(parts: Parts) -> ndarray:
    """A grouping for each count from 1 up, made by always merging the cheapest pair."""
    count, pairs, rows = len(parts.rows), parts.pairs.copy(), parts.rows.copy()
    groupings = np.tile(np.arange(count, dtype=np.int16), (count, 1))

    def rise(part: int) -> ndarray:
        own = pairs.diagonal()
        joint = (own + own[part] + 2 * pairs[part]) / (rows + rows[part])
        others = (groupings[level] == groupings[-1]) & (groupings[-1] != part)
        return np.where(others, joint - own / rows - own[part] / rows[part], np.inf)

    level = count - 1
    rises = np.array([rise(part) for part in range(count)])
    for level in range(count - 2, -1, -1):
        kept, gone = divmod(int(rises.argmin()), count)
        groupings[level] = np.where(groupings[level + 1] == gone, kept, groupings[level + 1])
        pairs[kept] += pairs[gone]
        pairs[:, kept] += pairs[:, gone]
        rows[kept] += rows[gone]
        rises[gone] = rises[:, gone] = np.inf
        rises[kept] = rises[:, kept] = rise(kept)
    return groupings


def breeder(score: Callable[[Array], Runs], apart: ndarray, steps: FrontSteps) -> Breed:
    held = steps.put(apart)
    return lambda mothers, fathers, changes: score(steps.regroup(mothers, fathers, changes, held))


def choose_changes(draws: ndarray, neighbours: ndarray) -> ndarray:
    """Each child differs from its mother around one part and one other, most often a near one."""
    count = len(neighbours)
    way = sum(draws[..., 0] > bound for bound in np.cumsum(OPERATOR_SHARES))
    part = (count * draws[..., 1]).astype(np.int64)
    nearness = np.minimum(count ** draws[..., 2], count - 1).astype(np.int64)
    return np.stack([way, part, neighbours.take(count * part + nearness)], axis=-1)


def neighbourhoods(parts: Parts) -> tuple[ndarray, ndarray]:
    """The squared distances between the parts' centres, and for each part all, nearest first."""
    apart = parts.pairs / np.outer(parts.rows, parts.rows)
    apart -= np.add.outer(apart.diagonal(), apart.diagonal()) / 2
    apart = np.abs(apart, dtype=np.float32)
    # With its part in the low bits no two keys tie, so the quick sort serves as a stable one.
    keys = apart.view(np.int32).astype(np.int64) << 16 | np.arange(len(apart))
    return apart, np.sort(keys).astype(np.int16)
