"""Makes a run's annotations. Each rank reads the drawn rows in its share of the input, and rank 0
puts those parts together.
"""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray

from ..backends.device import Device
from ..backends.factory import open_backend
from ..io.hdf5 import TEXT, storable
from ..io.result import Result
from ..preprocess.preparation import prepare
from ..preprocess.sparse import row_values, subset
from ..preprocess.table import Table, Texts
from ..utils.threads import serial_blas
from . import terms
from .annotations import FLOAT32, MOST_CLUSTERS
from .places import labels_at, locate
from .tally import Tally, is_annotated

log = logging.getLogger(__name__)

READ_CHARACTERS, KEPT_CHARACTERS = 1000, 240  # of a text: for its words, and in the result
NEAR_ROWS = 64  # texts that are this close are read together
PICKED_VALUES = 1 << 22


@dataclass(frozen=True)
class Part:
    """Of the wanted rows in one rank's share. A column that the input lacks is empty."""

    classes: list[str]
    ids: list[str]
    texts: list[str]
    places: list[list[tuple[str, ndarray]]]  # of the drawn rows, a batch at a time


def wanted_rows(table: Table, result: Result, tally: Tally) -> tuple[ndarray, ndarray]:
    """The drawn rows; and those with the exemplars."""
    assert result.exemplars is not None
    drawn = tally.drawn()[0] if is_annotated(table) else np.empty(0, np.int64)
    exemplars = result.exemplars[:MOST_CLUSTERS]
    return drawn, np.union1d(drawn, exemplars[exemplars >= 0])


def read_part(
    table: Table, result: Result, drawn: ndarray, wanted: ndarray, device: Device
) -> Part:
    places, step = [], max(1, PICKED_VALUES // row_values(table.values))
    for start in range(0, len(drawn), step):
        batch = replace(table, values=subset(table.values, drawn[start : start + step]))
        prepared = prepare(result.preparation, batch, device.threads, device.gpu_if_used)
        with serial_blas(), closing(open_backend(prepared, device)) as rows:
            places.append(list(locate(result, rows).items()))
    classes, ids, texts = (_texts_at(c, wanted) for c in (table.truth, table.ids, table.described))
    return Part(classes, ids, texts, places)


def annotations(
    table: Table, result: Result, tally: Tally, parts: Sequence[Part]
) -> dict[str, Any]:
    assert result.exemplars is not None
    notes: dict[str, Any] = {}
    rows, wanted = wanted_rows(table, result, tally)
    names = "classes", "ids", "texts"
    read = {name: [text for part in parts for text in getattr(part, name)] for name in names}
    kept = {name: _stored([*map(_shortened, texts), ""]) for name, texts in read.items() if texts}
    exemplars = result.exemplars[:MOST_CLUSTERS]
    exemplars = np.where(exemplars < 0, -1, np.searchsorted(wanted, exemplars))
    notes |= {f"exemplar_{name}": kept[name][exemplars] for name in names[1:] if name in kept}
    if tally.agreement.pairs:
        notes["scores"] = np.array(tally.agreement.scores())
    if not len(rows):
        return notes

    batches = [dict(batch) for part in parts for batch in part.places]
    drawn = dict(zip(("rows", "labels", "weights"), tally.drawn(), strict=True))
    drawn |= {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    among = np.searchsorted(wanted, rows)
    notes["drawn"] = drawn | {name: texts[among] for name, texts in kept.items()}
    if table.sources:
        notes["sources"] = tally.by_source
    if table.described:
        words = terms.word_matrix(read["texts"][i] for i in among)
        notes["words"] = _ranked("words", *words, result, drawn)
    if (cells := table.cells) and cells.expression:
        matrix = terms.logged(cells.expression(rows))
        notes["genes"] = _ranked("genes", cells.genes, matrix, result, drawn)
    if cells and cells.umap:
        if (np.abs(umap := cells.umap(rows)) < FLOAT32).all():
            notes["drawn"]["umap"] = umap.astype(np.float32)
        else:
            log.warning("the UMAP has missing or infinite values, so the report will not draw it")
    return notes


def _ranked(
    kind: str, names: Sequence[str], matrix: Any, result: Result, drawn: dict[str, ndarray]
) -> dict[str, ndarray]:
    """The terms that rank high at the marked levels and the finest are kept for all levels."""
    own, front = len(result.sizes), result.front
    levels = {own: drawn["labels"]}
    if front:
        others = sorted({*front.clusters[front.distinct], front.clusters[-1]} - {own})
        levels |= {k: labels_at(result.at_level(k).model, drawn) for k in others}
    first, *rest = (terms.rank(kind, matrix, y, drawn["weights"], k) for k, y in levels.items())
    group = terms.packed(names, matrix, first, rest)
    return group | {"names": _stored(group["names"].tolist())}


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
