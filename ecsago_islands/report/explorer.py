"""The data of the page's tree and map, which explorer.js shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from ..analysis.notes import node_exemplars, node_terms, noted_texts
from ..analysis.terms import described_nodes
from ..tree.edits import forks_within
from ..tree.nodes import under
from .colours import GREY, PALETTE
from .level import Level
from .markup import as_script, plain
from .profiles import node_markers
from .projection import RowMap

EXEMPLARS, TERMS = 3, 6  # of a node
MOST_BYTES = 8_000_000  # of all the data. The chart library takes 5 million more
LEAST_TEXT = 40  # bytes; with less room than this, fewer exemplars are shown


def explorer_data(level: Level, projection: RowMap, colours: Sequence[str], command: str) -> str:
    """As JSON that may stand inside a script element. `command` starts the page's `edit` line."""
    result, tree = level.result, level.result.tree
    nodes, exemplars = _tree_nodes(level) if tree else _flat_nodes(level)
    place = np.append(under(tree.parent, np.array(nodes["id"])), -1) if tree else None
    data = {
        "nodes": nodes,
        "names": list(result.names),
        "merged": _merged(level),
        "colours": [PALETTE.index(colour) for colour in colours],
        "palette": PALETTE,
        "grey": GREY,
        "rows": result.rows,
        "command": command if tree else "",
        "map": {
            "node": (projection.nodes if place is None else place[projection.nodes]).tolist(),
            "axes": list(map(plain, projection.axes)),
            **dict(zip("xy", map(_rounded, projection.points.T), strict=True)),
        },
    }
    room = MOST_BYTES - len(as_script(data).encode())
    while exemplars.shape[1] > 1 and room < 2 * LEAST_TEXT * len(np.unique(exemplars)):
        exemplars = exemplars[:, :-1]
    rows, places = np.unique(np.append(-1, exemplars), return_inverse=True)
    nodes["exemplars"] = [row.tolist() for row in (places[1:] - 1).reshape(exemplars.shape)]
    room -= len(as_script(nodes["exemplars"]))
    return as_script(data | {"exemplars": _described_rows(level, rows[1:], room)})


def _tree_nodes(level: Level) -> tuple[dict[str, list[Any]], ndarray]:
    """The first nodes, and all down to the clusters. Also their exemplars."""
    result = level.result
    tree, count = (model := result.tree_model("this")).tree, described_nodes(model.tree)
    above = np.append(True, tree.label[tree.parent[1:]] < 0)
    ids = np.flatnonzero(above | (np.arange(len(above)) < count))
    kinds = [kind for kind in ("words", "genes") if kind in result.annotations]
    terms = (
        [[t[0] for t in node_terms(result, kinds[0], n)[:TERMS]] for n in ids.tolist()]
        if kinds
        else node_markers(result, ids)
    )
    exemplars = node_exemplars(result, ids, EXEMPLARS)
    if result.exemplars is not None:  # a cluster's own are chosen from all its rows
        whole = tree.roots[tree.size[tree.roots] == result.sizes[tree.label[tree.roots]]]
        whole = whole[result.exemplars[tree.label[whole], 0] >= 0]
        exemplars[np.searchsorted(ids, whole)] = result.exemplars[tree.label[whole], :EXEMPLARS]
    nodes = {
        "id": ids,
        "parent": np.append(-1, np.searchsorted(ids, tree.parent[ids[1:]])),
        "size": tree.size[ids],
        "label": tree.label[ids],
        "stability": np.rint(100 * tree.stability[ids]).astype(int),
        "deeper": np.isin(ids, tree.parent).astype(int),
    }
    listed = {name: array.tolist() for name, array in nodes.items()}
    return listed | {"terms": [plain(" · ".join(own)) for own in terms]}, exemplars


def _flat_nodes(level: Level) -> tuple[dict[str, list[Any]], ndarray]:
    """A result of formats 1 to 3 has only its clusters, which the page's table describes."""
    numbers = list(range(level.count))
    terms = level.terms("words") or level.terms("genes")
    words = [plain(" · ".join(term[0] for term in own[:TERMS])) for own in terms]
    nodes: dict[str, list[Any]] = {"id": numbers, "label": numbers, "size": level.sizes.tolist()}
    nodes |= {"parent": [-1] * level.count, "terms": words + [""] * (level.count - len(words))}
    return nodes, np.empty((level.count, 0), int)


def _merged(level: Level) -> dict[str, list[int]]:
    """For each cluster of several branches, the nodes at which those part."""
    if not (tree := level.result.tree):
        return {}
    found = {}
    for label in np.flatnonzero(np.bincount(tree.label[tree.roots]) > 1).tolist():
        nodes = tree.parent[2 * forks_within(tree, label) + 1]
        found[str(label)] = nodes[tree.label[nodes] < 0].tolist()
    return found


def _described_rows(level: Level, rows: ndarray, room: int) -> list[list[str]]:
    """Each one's ID or number, and as much of its text as there is `room` for, in bytes."""
    ids, texts = (noted_texts(level.run, name, rows) for name in ("ids", "texts"))
    names = [(ids is not None and ids[i]) or f"row {row}" for i, row in enumerate(rows.tolist())]
    each = max(room // max(len(rows), 1) - 10, 0)

    def cut(text: str, most: int) -> str:
        text = plain(text)
        while (size := len(as_script(text).encode()) - 2) > most and len(text) > 1:
            text = text[: max(len(text) * most // size - 3, 0)] + "…"
        return text

    names = [cut(name, each if texts is None else each // 3) for name in names]
    rest = (each - len(as_script(name).encode()) for name in names)
    return [
        [name, "" if texts is None else cut(texts[i], most)]
        for i, (name, most) in enumerate(zip(names, rest, strict=True))
    ]


def _rounded(values: ndarray) -> list[float]:
    """To a hundred-thousandth of their range."""
    digits = 5 - int(np.log10(np.ptp(values) or 1))
    return [round(value, digits) for value in values.astype(float).tolist()]
