"""Chooses the array of an HDF5 file, and the columns that lie beside it."""

import posixpath
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from ...utils.errors import InputError
from ...utils.limits import check_shape
from ...utils.watch import Watch
from ..arrays import Entry, array_table, choose_array
from ..embeddings import embedding_of
from ..foreign import check_hdf5
from ..table.columns import Request, listing
from ..table.record import Table, Texts
from ..table.stored import StoredRows
from .cells import cells_of, default_matrix, fit_of, is_anndata, used_for_neighbours
from .datasets import (
    compressed,
    dense_rows,
    frame_rows,
    index_texts,
    is_frame_group,
    is_sparse_group,
    numeric_columns,
    sparse_shape,
    vector_texts,
)
from .links import follow, walk

CHUNK_CACHE_BYTES = 1 << 26  # so that a compressed chunk is unpacked once in a pass
_CELL_MATRICES = ("X", "obsm/", "layers/", "raw/X")  # those with a row for each cell


def read_hdf5(path: Path, request: Request, watch: Watch) -> Table:
    """The file stays open for as long as the table is referred to."""
    file = h5py.File(path, "r", locking=False, rdcc_nbytes=CHUNK_CACHE_BYTES)
    try:
        return _table(file, path, request, watch)
    except BaseException:
        file.close()
        raise


def _table(file: h5py.File, path: Path, request: Request, watch: Watch) -> Table:
    config, cells = request.config, is_anndata(file)
    node = file[name := _choose(file, cells, request, path)]
    names = list(numeric_columns(node)) if is_frame_group(node) else []
    if sparse := is_sparse_group(node):
        values: StoredRows = compressed(node, path, watch).rows()
    else:
        values = (frame_rows if names else dense_rows)(node, path, watch)
    rows, asked = len(values), (config.id_column, config.truth, config.describe)

    def vector(wanted: str) -> Texts | None:
        places = (f"obs/{wanted}", posixpath.join(posixpath.dirname(name), wanted), wanted)
        nodes = (follow(file, place, path) for place in places if place in file)
        texts = next(filter(None, (vector_texts(one, rows, path, watch) for one in nodes)), None)
        if cells and not texts and wanted not in names and wanted in asked:
            if wanted in file["obs"]:
                raise InputError(f"{places[0]} in {path} is no column of {rows:,} values")
            raise InputError(
                f"{path} has no column {wanted!r}; obs has {listing(list(file['obs']))}"
            )
        return texts

    if cells and not name.startswith("obsm/") and (sparse or getattr(node, "ndim", 0) == 2):
        check_shape(values.shape, path)
        frame = file.get("raw/var" if name == "raw/X" else "var")
        genes = index_texts(frame, values.shape[1], path, watch)
        names = genes(0, values.shape[1]).tolist() if genes else []
    table = array_table(values, str(path), request, names, vector)
    if cells:
        ids = table.ids or index_texts(file["obs"], rows, path, watch)
        table = replace(table, ids=ids, embedding=embedding_of(name, table.values, fit_of(file)))
    if cells and not request.fitted:
        table = replace(table, cells=cells_of(file, rows, path, watch))
    return replace(table, read_as={"dataset": name})


def _choose(file: h5py.File, cells: bool, request: Request, path: Path) -> str:
    """The name of the dataset to read. One with several names is a candidate only once."""
    every = dict(walk(file))
    nodes = {n: node for n, node in every.items() if not cells or n.startswith(_CELL_MATRICES)}
    if any("pandas_type" in node.attrs for node in nodes.values() if node is not None):
        raise InputError(f"{path} is in pandas' own layout; save it with to_parquet instead")
    wanted = request.config.dataset or (request.earlier and request.earlier.dataset) or ""
    check_hdf5(every, wanted := wanted.strip("/"), path)
    if wanted and wanted in file and (not cells or wanted.startswith(_CELL_MATRICES)):
        target = follow(file, wanted, path)
        nodes = {n: node for n, node in nodes.items() if node is not None and node != target}
        nodes[wanted] = target

    entries = {}
    for name, node in nodes.items():
        if node is None:  # a dangling link, which may have been the table
            follow(file, name, path)
        elif is_sparse_group(node):
            entries[name] = Entry(sparse_shape(node), np.dtype(float), sparse=True)
        elif cells and is_frame_group(node) and (columns := list(numeric_columns(node).values())):
            entries[name] = Entry((len(columns[0]), len(columns)), np.dtype(float), frame=True)
        elif isinstance(node, h5py.Dataset) and node.shape:
            entries[name] = Entry(node.shape, node.dtype)
    default = default_matrix(entries, request, used_for_neighbours(file)) if cells else None
    return choose_array(entries, request, path, default)
