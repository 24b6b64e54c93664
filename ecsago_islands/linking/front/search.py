"""NSGA-II over groupings of a graph's nodes, on modularity's two terms: cut and concentration.

A grouping's genes are its nodes' group names.
"""

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ...backends.front_steps import Array, FrontSteps
from .nsga import TOURNAMENT_DRAWS, Runs, evolve, survivors

RUNS, INDIVIDUALS, GENERATIONS = 8, 64, 20
BREEDING_DRAWS = 3
OPERATOR_SHARES = (0.4, 0.15, 0.15)  # of MOVE, MERGE and SPLIT; CROSS has the rest


def search_groupings(
    edges: ndarray, d2: ndarray, seeds: ndarray, rng: Generator, steps: FrontSteps
) -> tuple[ndarray, ndarray]:
    """The seeds and then the last generation of all runs, with each one's two objectives.

    `edges` is the dense graph, `d2` holds the squared distances between its nodes, and `seeds` a
    grouping for each level from coarse to fine. Each group comes back named after its first node.
    """
    edges = (edges + edges.T) / (2 * edges.sum(dtype=float))
    on_device = steps.put(edges), steps.put(edges.sum(axis=1))
    apart, nearest_first = steps.put(d2.astype(np.float32)), np.argsort(d2, kind="stable")

    def score(genes: Array) -> Runs:
        objectives = steps.score_groupings(genes.reshape(-1, len(edges)), *on_device)
        return Runs(genes, objectives.reshape(*genes.shape[:-1], 2))

    def breed(mothers: Array, fathers: Array, changes: Array) -> Runs:
        return score(steps.regroup(mothers, fathers, changes, apart))

    scored = score(steps.put(np.array(seeds, np.int16, order="C")))
    runs = survivors(steps, INDIVIDUALS, scored.picked(steps, steps.put(_dealt(len(seeds), rng))))
    draws = rng.random((GENERATIONS, RUNS, INDIVIDUALS, TOURNAMENT_DRAWS + BREEDING_DRAWS))
    changes = _changes(draws[..., TOURNAMENT_DRAWS:], nearest_first)
    runs = evolve(steps, runs, breed, draws[..., :TOURNAMENT_DRAWS], changes)
    genes = np.vstack([steps.get(scored.genes), *steps.get(runs.genes)])
    return genes, np.vstack([steps.get(scored.objectives), *steps.get(runs.objectives)])


def _dealt(levels: int, rng: Generator) -> ndarray:
    """Each run's first individuals, as numbers of levels. Coarse ones are likelier."""
    draws = (np.arange(INDIVIDUALS) + rng.random((RUNS, INDIVIDUALS))) / INDIVIDUALS
    return np.minimum((levels + 1) ** draws, levels).astype(np.int64) - 1


def _changes(draws: ndarray, nearest_first: ndarray) -> ndarray:
    """Each child differs from its mother around one node and one other, most often a near one."""
    nodes = len(nearest_first)
    operator = sum(draws[..., 0] > bound for bound in np.cumsum(OPERATOR_SHARES))
    node = (nodes * draws[..., 1]).astype(np.int64)
    nearness = np.minimum(nodes ** draws[..., 2], nodes - 1).astype(np.int64)
    return np.stack([operator, node, nearest_first[node, nearness]], axis=-1)
