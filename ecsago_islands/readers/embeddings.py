"""Whether embeddings from different single-cell files can be compared.

Each fit of a PCA has axes of its own, so the same cell type lies elsewhere in each file.
"""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..utils.errors import InputError
from .table.columns import Request
from .table.record import Embedding, Table
from .table.sparse import SparseRows
from .table.stored import BLOCK_VALUES, Values

log = logging.getLogger(__name__)

MARKED_ROWS = 16
CENTRED = 0.01  # standard errors of each mean. Part of a larger fit is off by one or more
VARIANCES, LOADINGS = "uns/pca/variance", "varm/PCs"  # the first survives a choice of genes
_REMEDY = (
    "cluster the genes with --components N (n_components in Python), which fits one set of axes"
)


def embedding_of(name: str, values: Values, fit: Any) -> Embedding | None:
    """`fit` is what the file keeps of its PCA, if anything."""
    if not name.startswith("obsm/") or isinstance(values, SparseRows):
        return None
    known = fit is not None and "pca" in name.lower()
    return Embedding(name, _checksum(fit) if known else 0, (_checksum(values[:MARKED_ROWS]),))


def with_centring(table: Table) -> Embedding | None:
    """The table's embedding, once its rows have shown whether it is centred."""
    if not table.embedding:
        return None
    (rows, width), sums = table.shape, np.zeros((2, table.shape[1]))
    for start in range(0, rows, step := max(1, BLOCK_VALUES // width)):
        block = np.nan_to_num(table.values[start : start + step].astype(float))
        sums += block.sum(axis=0), np.square(block).sum(axis=0)
    centred = (np.abs(sums[0]) / rows <= CENTRED * np.sqrt(sums[1]) / rows).all()
    return replace(table.embedding, centred=bool(centred))


def joined_embedding(
    found: Sequence[Embedding | None], paths: Sequence[Path], insisted: bool
) -> Embedding | None:
    """Refuses embeddings that plainly differ in their axes, unless the user `insisted` on them."""
    names = [embedding.name if embedding else "its genes" for embedding in found]
    for name, path in zip(names, paths, strict=True):
        if name != names[0]:
            raise InputError(
                f"{paths[0]} would give {names[0]} and {path} {name}; choose with --dataset, "
                f"or {_REMEDY}"
            )
    if not (embeddings := [embedding for embedding in found if embedding]):
        return None
    loadings = {embedding.loadings for embedding in embeddings}
    rows = tuple(mark for embedding in embeddings for mark in embedding.rows)
    if len(embeddings) == 1 or (len(loadings) == 1 and 0 not in loadings):
        return Embedding(names[0], loadings.pop(), rows)
    own = len(loadings - {0}) > 1 or any(embedding.centred for embedding in embeddings)
    effect = "so the clusters would follow the files and not the cells"
    if own and not insisted:
        raise InputError(
            f"each file's {names[0]} has axes of its own, {effect}; {_REMEDY}. "
            f"If the axes are shared after all, give --dataset {names[0]}"
        )
    log.warning(
        f"each file's {names[0]} may have axes of its own, {effect}. Unless it was "
        f"computed for all the files together, {_REMEDY}"
    )
    return Embedding(names[0], 0, rows)


def check_axes(table: Table, request: Request) -> None:
    """For `predict`."""
    embedding = table.embedding
    if request.fitted and embedding and not set(embedding.marks) & set(request.axes):
        log.warning(
            f"nothing shows that the embedding in {table.source} has the axes that the clusters "
            f"were found in. If it was computed apart from those, the labels are wrong: {_REMEDY}"
        )


def _checksum(values: Any) -> int:
    return zlib.crc32(np.ascontiguousarray(values, np.float32).tobytes()) + 1
