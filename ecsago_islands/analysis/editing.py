"""Edits of a result. They need neither its input nor a refit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral

import numpy as np
from numpy import ndarray

from ..results.record import Result
from ..tree import edits
from ..tree.exemplars import LEAST_CANDIDATES, Candidates, drawn_by_cluster, exemplar_table
from ..tree.labelling import Block
from ..tree.model import Edits
from ..utils.errors import InputError


@dataclass(frozen=True)
class Changes:
    """All numbers are those before the first split, at the level of `clusters` if that is given."""

    clusters: int | None = None
    splits: Sequence[tuple[int, edits.Parts]] = ()
    merges: Sequence[Sequence[int]] = ()
    names: Mapping[int, str] = field(default_factory=dict)


def edited(result: Result, changes: Changes) -> Result:
    """The clusters that change have no exemplars, until `with_exemplars`."""
    level = result.tree_model("editing").fitted_level
    if changes.clusters is not None:
        result = result.at_level(changes.clusters)
    model = result.tree_model("editing")
    _check(changes, result.sizes)
    if model.fitted_level != level:
        model = replace(model, edits=Edits(level, model.homes))
    for label, parts in changes.splits:
        model = edits.split(model, label, parts)
    for labels in changes.merges:
        model = edits.merge(model, model.homes[list(labels)])

    names = np.full(len(model.homes), "", object)
    for label, name in reversed(list(enumerate(result.names))):  # a merge keeps its first name
        names[model.homes[label]] = name or names[model.homes[label]]
    for label, name in changes.names.items():
        names[model.homes[label]] = name
    sample = result.sample_labels
    if changes.clusters is not None or changes.splits or changes.merges:
        result = result.with_cut(model)
        sample = result.labels_of(result.sample_leaves)
    return replace(result, names=tuple(names) if names.any() else (), sample_labels=sample)


def with_exemplars(result: Result, blocks: Iterable[Block] = ()) -> Result:
    """Clusters that have none get their least strange rows. Drawn rows come first, as the result
    may hold their texts, and then some from the `blocks`, of which it reads leaves and scores.
    """
    assert result.exemplars is not None
    lacking = (result.exemplars[:, 0] < 0) & (result.sizes > 0)
    if not lacking.any():
        return result
    found, odds = [], np.where(lacking, result.sizes, 1 << 62)
    drawn = result.annotations.get("drawn")

    def add(rows: ndarray, leaves: ndarray, scores: ndarray) -> None:
        labels = result.labels_of(leaves)
        wanted = (labels >= 0) & lacking[labels.clip(0)]
        found.append(Candidates(rows[wanted], labels[wanted], scores[wanted].astype(float)))

    if drawn:
        add(drawn["rows"], drawn["leaves"], drawn["scores"])
        enough = np.bincount(found[0].labels, minlength=len(odds)) >= result.exemplars.shape[1]
        odds[enough] = 1 << 62
    for first, block in blocks if (odds < 1 << 62).any() else ():
        assert block.leaves is not None and block.outlier_scores is not None
        places = drawn_by_cluster(first, result.labels_of(block.leaves), odds, LEAST_CANDIDATES)
        places = places[~np.isin(first + places, drawn["rows"])] if drawn else places
        add(first + places, block.leaves[places], 2 + block.outlier_scores[places])
    if not any(len(candidates.rows) for candidates in found):
        return result
    table = exemplar_table(found, len(lacking))
    return replace(result, exemplars=np.where(lacking[:, None], table, result.exemplars))


def _check(changes: Changes, sizes: ndarray) -> None:
    split = [label for label, _ in changes.splits]
    merged = [label for labels in changes.merges for label in labels]
    for label in (*split, *merged, *changes.names):
        if isinstance(label, bool) or not isinstance(label, Integral):
            raise InputError(f"a cluster goes by its whole number, not by {label!r}")
        if not 0 <= label < len(sizes):
            raise InputError(f"there is no cluster {label}; they are 0 to {len(sizes) - 1}")
        if not sizes[label]:
            raise InputError(f"cluster {label} is empty, as a merge leaves its higher numbers")
    if twice := [label for label in split if split.count(label) > 1 or label in merged]:
        raise InputError(f"cluster {twice[0]} is split and then edited again; do that in two steps")
    if alone := [labels for labels in changes.merges if len(set(labels)) < 2]:
        raise InputError(f"a merge takes two clusters or more, not {list(alone[0])}")
    for name in changes.names.values():
        if (
            not isinstance(name, str)
            or "\0" in name
            or name.encode(errors="ignore").decode() != name
        ):
            raise InputError(f"a name must be text, not {name!r}")
