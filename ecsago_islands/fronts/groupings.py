"""Groupings of the parts, as genes: each part holds its cluster's name."""

import numpy as np
from numpy import ndarray

from ..backends.cpu.fronts import score_groupings
from .nsga import Breed, Runs
from .parts import Parts

BREEDING_DRAWS = 3
OPERATOR_SHARES = (0.4, 0.15, 0.15)  # move, merge and split; the rest are crossovers


def scored(genes: ndarray, parts: Parts) -> Runs:
    """The objectives are the count of clusters and the misfit."""
    flat = np.array(genes, np.int16).reshape(-1, len(parts.rows))
    objectives = score_groupings(flat, parts.pairs, parts.rows)
    return Runs(flat.reshape(genes.shape), objectives.reshape(*genes.shape[:-1], 2))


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


def breeder(parts: Parts) -> Breed:
    """Each child differs from its mother around one part and one other, most often a near one."""
    count = len(parts.rows)
    apart = parts.pairs / np.outer(parts.rows, parts.rows)
    apart -= np.add.outer(apart.diagonal(), apart.diagonal()) / 2
    neighbours, apart = np.argsort(apart, axis=1, kind="stable"), apart.astype(np.float32)

    def breed(mothers: ndarray, fathers: ndarray, draws: ndarray) -> Runs:
        genes, fathers = mothers.reshape(-1, count).copy(), fathers.reshape(-1, count)
        draws, child = draws.reshape(-1, BREEDING_DRAWS), np.arange(len(genes))
        operator = np.searchsorted(np.cumsum(OPERATOR_SHARES), draws[:, 0])
        move, merge, split, cross = (operator == index for index in range(4))
        part = (count * draws[:, 1]).astype(np.int64)
        other = neighbours[part, np.minimum(count ** draws[:, 2], count - 1).astype(np.int64)]

        leaving = genes == genes[child, part, None]
        leaving[move] = part[move, None] == np.arange(count)
        leaving[split] &= apart[part[split]] < apart[other[split]]
        leaving[cross] = fathers[cross] == fathers[cross, part[cross], None]
        name = np.where(move | merge, genes[child, other], np.int16(count))
        return scored(np.where(leaving, name[:, None], genes).reshape(mothers.shape), parts)

    return breed
