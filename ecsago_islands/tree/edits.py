"""Splits and merges of a cut. They change which cluster each leaf is in, and never the tree."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..utils.errors import InputError
from .diagnosis import stable_nodes
from .model import Edits, Tree, TreeModel
from .nodes import layout, summed, under

MOST_FOUND_PARTS = 32  # of a split that is given no count

Parts = int | Sequence[int] | None  # a count, the nodes to open, or None to find the count


def split(model: TreeModel, label: int, parts: Parts) -> TreeModel:
    """The largest part keeps the number, and the others take the next unused ones."""
    tree, home = model.tree, model.homes
    forks = forks_within(tree, label)
    if not len(forks):
        raise InputError(f"cluster {label} is a single leaf of the tree, so it cannot be split")
    if parts is None:
        opened = forks[: _stable_count(model, label, forks) - 1]
    elif isinstance(parts, Sequence):
        opened = _chosen_forks(tree, label, forks, parts)
    elif 2 <= parts <= len(forks) + 1:
        opened = forks[: parts - 1]
    else:
        raise InputError(
            f"cluster {label} can be split in 2 to {len(forks) + 1:,} parts, and not in {parts:,}"
        )
    leaves = np.flatnonzero((tree.label == label) & (layout(tree.parent).left < 0))
    side = under(tree.parent, np.append(2 * opened + 1, 2 * opened + 2))[leaves]
    part = np.unique(side, return_inverse=True)[1]
    rank = np.argsort(np.argsort(-np.bincount(part, tree.weight[leaves]), kind="stable"))
    numbers = np.append(label, len(home) + np.arange(len(opened)))
    labels = tree.label.copy()
    labels[leaves] = numbers[rank[part]]
    return _edited(model, labels, np.append(home, numbers[1:]))


def merge(model: TreeModel, labels: Iterable[int]) -> TreeModel:
    """They take the lowest of their numbers."""
    labels = np.array(list(labels))
    home = np.where(np.isin(model.homes, labels), labels.min(), model.homes)
    return _edited(model, home[model.tree.label], home)


def forks_within(tree: Tree, label: int) -> ndarray:
    """Those with some of a cluster on both sides, from coarse to fine."""
    holds = summed(tree.parent, tree.label == label) > 0
    return np.flatnonzero(holds[1::2] & holds[2::2])


def _chosen_forks(tree: Tree, label: int, forks: ndarray, nodes: Sequence[int]) -> ndarray:
    if strays := set(nodes) - set(tree.parent[2 * forks + 1].tolist()):
        raise InputError(f"node {min(strays)} of the tree does not divide cluster {label}")
    return forks[np.isin(tree.parent[2 * forks + 1], nodes)]


def _stable_count(model: TreeModel, label: int, forks: ndarray) -> int:
    """The most parts that are all stable, or else 2. A merged cluster comes apart again."""
    tree = model.tree
    if merged := np.count_nonzero(tree.label[tree.parent[2 * forks + 1]] < 0):
        return int(merged) + 1
    forks = forks[: MOST_FOUND_PARTS - 1]
    unstable = (~stable_nodes(model)).astype(int)
    nodes = tree.parent[2 * forks + 1]
    change = unstable[2 * forks + 1] + unstable[2 * forks + 2] - unstable[nodes]
    return 2 + int(np.flatnonzero(unstable[nodes[0]] + np.cumsum(change) == 0).max(initial=0))


def _edited(model: TreeModel, labels: ndarray, home: ndarray) -> TreeModel:
    """Only the leaves' `labels` count. A node takes theirs if they all have the same."""
    places = layout(model.tree.parent)
    leaves = np.flatnonzero(places.left < 0)
    in_order = labels[leaves[np.argsort(places.first_tip[leaves])]]
    changes = np.append(0, np.cumsum(np.diff(in_order) != 0))
    alike = changes[places.first_tip] == changes[places.end_tip - 1]
    label = np.where(alike, in_order[places.first_tip], -1).astype(np.int32)
    edits = Edits(model.fitted_level, home.astype(np.int32))
    return replace(model, tree=replace(model.tree, label=label), edits=edits)
