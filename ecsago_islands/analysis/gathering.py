"""Adds to a run's annotations what only its input has: texts, classes, words and genes. Each rank
reads the texts in its share of the input, and rank 0 puts those parts together.
"""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from ..readers.table.record import Table, Texts
from ..results.record import Result
from ..results.storage.hdf5 import TEXT, storable
from ..results.storage.validation import FLOAT32
from . import terms

log = logging.getLogger(__name__)

READ_CHARACTERS, KEPT_CHARACTERS = 1000, 240  # of a text: for its words, and in the result
NEAR_ROWS = 64  # texts that are this close are read together
NOTED_CLUSTERS = 20_000  # the largest, whose exemplars' texts are kept

Part = list[list[str]]  # classes, IDs and texts. A column that the input lacks is empty


def noted_rows(result: Result) -> ndarray:
    """The drawn rows, the strangest and the exemplars, ascending."""
    assert result.exemplars is not None
    exemplars, notes = result.exemplars[:NOTED_CLUSTERS], result.annotations
    rows = notes["drawn"]["rows"], notes["strangest"]["rows"], exemplars[exemplars >= 0]
    return np.unique(np.concatenate(rows))


def read_part(table: Table, rows: ndarray) -> Part:
    return [_texts_at(column, rows) for column in (table.truth, table.ids, table.described)]


def annotations(table: Table, result: Result, parts: Sequence[Part]) -> dict[str, Any]:
    notes, rows, tree = dict(result.annotations), noted_rows(result), result.tree_model("this").tree
    drawn = notes["drawn"] = dict(notes["drawn"])
    among = np.searchsorted(rows, drawn["rows"])
    classes, ids, texts = ([text for part in parts for text in part[i]] for i in range(3))
    if classes:
        drawn["classes"] = _stored([_shortened(classes[i]) for i in among])
    if kept := {name: found for name, found in (("ids", ids), ("texts", texts)) if found}:
        notes["noted"] = {"rows": rows} | {
            n: _stored([*map(_shortened, x)]) for n, x in kept.items()
        }

    matrices = {"words": terms.word_matrix(texts[i] for i in among)} if texts else {}
    if (cells := table.cells) and cells.expression:
        matrices["genes"] = [*cells.titles], terms.logged(cells.expression(drawn["rows"]))
    for kind, (names, matrix) in matrices.items():
        ranking = terms.rank_nodes(kind, matrix, tree, drawn["leaves"], drawn["weights"])
        used, best = np.unique(np.append(-1, ranking.best), return_inverse=True)
        notes[kind] = vars(ranking) | {
            "best": (best[1:] - 1).reshape(ranking.best.shape).astype(np.int32),
            "names": _stored([names[term] for term in used[1:]]),
        }
    if cells and cells.umap:
        if (np.abs(umap := cells.umap(drawn["rows"])) < FLOAT32).all():
            drawn["umap"] = umap.astype(np.float32)
        else:
            log.warning("the UMAP has missing or infinite values, so the report will not draw it")
    return notes


def _texts_at(column: Texts | None, rows: ndarray) -> list[str]:
    if not column or not len(rows):
        return []
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > NEAR_ROWS) + 1)
    found = (column(int(run[0]), int(run[-1]) + 1)[run - run[0]] for run in runs)
    return [text[:READ_CHARACTERS] for texts in found for text in texts]


def _shortened(text: str) -> str:
    if len(text) <= KEPT_CHARACTERS:
        return text
    whole_words = text[:KEPT_CHARACTERS].rpartition(" ")[0]
    return max(whole_words, text[: KEPT_CHARACTERS // 2], key=len) + "…"


def _stored(texts: Sequence[str]) -> ndarray:
    return np.array(storable(text.encode(errors="replace").decode() for text in texts), TEXT)
