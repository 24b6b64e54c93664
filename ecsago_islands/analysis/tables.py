"""The tables of `export`, but for the markers. docs/using-a-result.md describes their columns."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from ..preprocess.cleaning import SKIPPED
from ..results.record import Result
from ..results.result_rows import ResultRows
from ..results.tables import Columns, coded, id_heading
from .notes import Terms, cluster_terms, node_terms, noted_texts

_KINDS = "words", "genes"


def clusters(result: Result) -> Columns:
    labels = np.flatnonzero(result.sizes).astype(np.int32)
    stability = np.full(len(result.sizes), np.nan) if result.stability is None else result.stability
    found = {"name": result.all_names, "size": result.sizes, "stability": stability}
    found |= {
        kind: _joined(cluster_terms(result, kind)) for kind in _KINDS if kind in result.annotations
    }
    assert result.exemplars is not None
    if (texts := noted_texts(result, "texts", result.exemplars)) is not None:
        found |= {f"exemplar_{i}": column.astype(object) for i, column in enumerate(texts.T, 1)}
    return {"label": labels} | {name: column[labels] for name, column in found.items()}


def tree(result: Result) -> Columns:
    model = result.tree_model("export").tree
    nodes = range(len(model.parent))
    found = {"node": np.array(nodes, np.int32)}
    found |= {name: getattr(model, name) for name in ("parent", "size", "stability", "label")}
    kinds = (kind for kind in _KINDS if kind in result.annotations)
    return found | {kind: _joined([node_terms(result, kind, n) for n in nodes]) for kind in kinds}


def rows(result: Result, stored: ResultRows) -> Iterator[Columns]:
    names, starts = _sources(result)
    for first, block in stored.blocks("membership", "outlier_scores"):
        row = np.arange(first, first + len(block.labels))
        source = np.searchsorted(starts, row, "right") - 1
        found = {"source": coded(names, source), "source_row": row - starts[source]}
        found |= {
            "label": block.labels,
            "name": names_of(result, block.labels),
            "leaf": block.leaves,
        }
        found |= {"membership": block.membership, "outlier_score": block.outlier_scores}
        ids = {}
        if stored.id_name is not None:
            ids[id_heading(stored.id_name, ["row", *found])] = stored.ids(first, first + len(row))
        yield {"row": row} | ids | found


def counts(result: Result, stored: ResultRows) -> Columns:
    """Every file has a line for every cluster, and for noise and skipped rows if there are any."""
    (names, starts), found = _sources(result), stored.by_source()
    source, place = np.nonzero(np.broadcast_to(found.any(axis=0), found.shape))
    label, rows = (place + SKIPPED).astype(np.int32), found[source, place]
    keys = {"source": coded(names, source), "label": label}
    share = rows / np.maximum(np.diff(starts), 1)[source]
    return keys | {"rows": rows, "share": share, "name": names_of(result, label)}


def names_of(result: Result, labels: ndarray) -> ndarray:
    return coded(["", "", *result.all_names], labels - SKIPPED)


def _sources(result: Result) -> tuple[tuple[str, ...], ndarray]:
    """The files' names, and the rows at which they start and the last ends."""
    sources = result.sources
    starts = np.append(0, np.cumsum(sources.rows if sources else result.rows))
    return sources.names if sources else (result.source,), starts


def _joined(terms: list[Terms]) -> ndarray:
    return np.array([" ".join(name for name, _, _ in own) for own in terms], object)
