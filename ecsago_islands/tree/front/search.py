"""NSGA-II over cuts of the tree, on modularity's two terms: cut and concentration.

The cuts are those of the tree's top, whose tips are the parts. With the parts from left to right,
each fork lies between two neighbours, and a cut is the forks that it opens.
"""

from dataclasses import replace

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.sparse import csr_array

from ...backends.front_steps import MOST_PARTS, Array, FrontSteps
from ...graph.communities import contracted
from ..agglomeration import Dendrogram, links_of
from ..nodes import concentrations, layout, level_nodes, tree_of, under
from ..pruning import Pruned
from .nsga import TOURNAMENT_DRAWS, Runs, evolve, survivors

RUNS, INDIVIDUALS, GENERATIONS = 8, 64, 20
CROSSOVER = 0.3  # of the children; the others make one cluster of a node, or split it


def reordered(pruned: Pruned, edges: csr_array, rng: Generator, steps: FrontSteps) -> Pruned:
    """With the forks below the default in the order that the best cuts open them, if those levels
    then cut less of the graph for their concentration. The nodes and the default stay.
    """
    whole, parts = pruned.whole, min(pruned.levels, MOST_PARTS)
    if parts <= pruned.default + 1:
        return pruned
    top = whole.parent[: 2 * parts - 1]
    nodes = level_nodes(top, parts)
    part = under(whole.parent, nodes[np.argsort(layout(top).first_tip[nodes])])[whole.node]
    opened, objectives = search_cuts(
        contracted(edges, part).toarray(), top, pruned.default, rng, steps
    )
    front = steps.get(steps.sort_fronts(steps.put(objectives[None]))[0])[0]
    order = np.arange(len(whole.node) - 1)
    order[: parts - 1] = np.argsort(-opened[front == 0].sum(axis=0), kind="stable")
    tips = layout(whole.parent).first_tip
    item = np.argsort(tips[whole.node])
    other = Dendrogram(*tree_of(item[tips[1:]].reshape(-1, 2)[order[::-1]]))
    return (
        replace(pruned, whole=other) if mean_cut(other, edges) < mean_cut(whole, edges) else pruned
    )


def mean_cut(tree: Dendrogram, edges: csr_array) -> float:
    """The area under the levels' cut, against their concentration."""
    links = links_of(tree, edges)
    return float(np.cumsum(links.between) @ -np.diff(concentrations(links.volume)))


def search_cuts(
    edges: ndarray, parent: ndarray, coarsest: int, rng: Generator, steps: FrontSteps
) -> tuple[ndarray, ndarray]:
    """The last generation of all runs: the forks that each cut opens, and its two objectives.

    `edges` is the dense graph of the parts. Every cut is at least as fine as the level `coarsest`.
    """
    edges = (edges + edges.T) / (2 * edges.sum(dtype=float))
    on_device = steps.put(edges), steps.put(edges.sum(axis=1))
    nodes, forks = layout(parent), np.arange(len(edges) - 1)
    border, forked = nodes.first_tip[2::2], parent[1::2]  # the first part to the right of each fork
    first, end = nodes.first_tip[:, None], nodes.end_tip[:, None]
    inside = (first < border) & (border < end)  # (nodes, forks), as is the next
    above = (first >= first[forked].T) & (end <= end[forked].T) & ~inside

    def scored(opened: ndarray) -> Runs:
        genes = np.zeros((*opened.shape[:-1], len(edges)), np.int16)
        genes[..., border] = opened | (forks < coarsest - 1)
        genes = steps.put(genes.cumsum(axis=-1, dtype=np.int16))
        objectives = steps.score_groupings(genes.reshape(-1, len(edges)), *on_device)
        return Runs(genes, objectives.reshape(*genes.shape[:-1], 2))

    def opened_by(genes: Array) -> ndarray:
        names = steps.get(genes)
        return names[..., border] != names[..., border - 1]

    def breed(mothers: Array, fathers: Array, changes: Array) -> Runs:
        way, place = np.moveaxis(steps.get(changes), -1, 0)
        node = forked[(place * len(forked)).astype(int)]
        split = (forked == node[..., None]) & (way > (1 + CROSSOVER) / 2)[..., None]
        below = np.where((way < CROSSOVER)[..., None], opened_by(fathers), split)
        return scored(np.where(inside[node], below, opened_by(mothers)) | above[node])

    levels = coarsest * (len(edges) / coarsest) ** rng.random((RUNS, INDIVIDUALS, 1))
    runs = survivors(steps, INDIVIDUALS, scored(forks < np.rint(levels) - 1))
    draws = rng.random((GENERATIONS, RUNS, INDIVIDUALS, TOURNAMENT_DRAWS + 2))
    runs = evolve(steps, runs, breed, draws[..., :TOURNAMENT_DRAWS], draws[..., TOURNAMENT_DRAWS:])
    return np.vstack(list(opened_by(runs.genes))), np.vstack(list(steps.get(runs.objectives)))
