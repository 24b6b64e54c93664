"""What is particular to AnnData: which matrix to cluster, and what else the report can show."""

import logging
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy import ndarray

from ...utils.errors import InputError
from ...utils.watch import Watch
from ..arrays import Entry
from ..embeddings import LOADINGS, MARKED_ROWS, VARIANCES
from ..table.columns import Request
from ..table.record import SingleCellData
from ..table.sparse import pick_sparse
from ..table.stored import pick
from .datasets import compressed, dense_rows, index_texts, is_sparse_group, vector_texts

log = logging.getLogger(__name__)

PCA, UMAP = "obsm/X_pca", "obsm/X_umap"
USE_REP = "uns/neighbors/params/use_rep"
_SYMBOLS = re.compile(r"(?i)((gene|hgnc|mgi)[_. ]?)?symbols?|(gene|feature)[_. ]?(short_)?names?")
_EXPRESSION = {"raw/X": "raw/var", "X": "var"}  # in scanpy's order, as X is often scaled


def is_anndata(file: h5py.File) -> bool:
    return isinstance(file.get("obs"), h5py.Group) and "var" in file


def default_matrix(entries: Mapping[str, Entry], request: Request, used: str | None) -> str | None:
    """Of several. Whoever asks for components wants them fitted, and so means the genes.

    `used` is the one that scanpy found the cells' neighbours in.
    """
    if request.earlier and request.earlier.dataset:
        return None  # no other stands in for the run's
    if (request.earlier or request.config).components and "X" in entries:
        return "X"
    name = "X" if used == "X" else f"obsm/{used}"
    if name in entries and not entries[name].sparse:
        return name
    if used and name not in entries and not request.config.dataset:
        log.warning("the cells' neighbours were found in %s, which the data no longer has", name)
    arrays = [name for name, entry in entries.items() if entry.is_matrix and not entry.frame]
    return PCA if PCA in entries else arrays[0] if len(arrays) == 1 else None


def used_for_neighbours(file: h5py.File) -> str | None:
    node = file.get(USE_REP)
    is_text = isinstance(node, h5py.Dataset) and h5py.check_string_dtype(node.dtype)
    return str(np.ravel(node.asstr()[()])[0]) if is_text and node.size == 1 else None


def fit_of(file: h5py.File) -> ndarray | None:
    """Enough of what the file keeps of its PCA to tell it from another."""
    for node in map(file.get, (VARIANCES, LOADINGS)):
        if isinstance(node, h5py.Dataset) and node.shape and node.dtype.kind == "f":
            return node[:MARKED_ROWS]
    return None


def cells_of(file: h5py.File, rows: int, path: Path, watch: Watch) -> SingleCellData:
    """The clusters do not depend on these, so a matrix that does not fit only gets a warning."""
    genes: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()
    expression = umap = None
    if name := next((name for name in _EXPRESSION if file.get(name) is not None), None):
        try:
            genes, expression = _expression(file, name, rows, path, watch)
            symbols = _symbols(file[_EXPRESSION[name]], len(genes), path, watch)
        except InputError as error:
            log.warning("the report will name no marker genes: %s", error)
    plane = file.get(UMAP)
    shape: Any = getattr(plane, "shape", None) or ()
    if len(shape) == 2 and shape[0] == rows and shape[1] > 1 and plane.dtype.kind in "iuf":
        points = dense_rows(plane, path, watch)
        umap = _explaining(lambda chosen: pick(points, chosen)[:, :2], UMAP, path)
    return SingleCellData(genes, expression, umap, symbols)


def _symbols(var: h5py.Group, genes: int, path: Path, watch: Watch) -> tuple[str, ...]:
    columns = (
        vector_texts(var[name], genes, path, watch) for name in var if _SYMBOLS.fullmatch(name)
    )
    return next((tuple(texts(0, genes)) for texts in columns if texts), ())


def _expression(
    file: h5py.File, name: str, rows: int, path: Path, watch: Watch
) -> tuple[tuple[str, ...], Callable[[ndarray], Any]]:
    matrix = compressed(file[name], path, watch) if is_sparse_group(file[name]) else None
    values = matrix.rows() if matrix else dense_rows(file[name], path, watch)
    if values.shape[:-1] != (rows,) or not values.shape[1] or values.dtype.kind not in "biuf":
        raise InputError(f"{name} in {path} is no matrix of numbers for {rows:,} cells")
    if not (genes := index_texts(file.get(_EXPRESSION[name]), values.shape[1], path, watch)):
        raise InputError(f"{path} has no names in {_EXPRESSION[name]}")
    take = (
        matrix.pick_from_columns if matrix and not matrix.by_rows else partial(pick_sparse, values)
    )
    return tuple(genes(0, values.shape[1])), _explaining(take, name, path)


def _explaining(take: Callable[[ndarray], Any], name: str, path: Path) -> Callable[[ndarray], Any]:
    def checked(rows: ndarray) -> Any:
        try:
            return take(rows)
        except OSError as error:
            raise InputError(f"cannot read {name} in {path}: {error}") from None

    return checked
