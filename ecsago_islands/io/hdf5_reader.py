"""HDF5 files, and among them AnnData's .h5ad."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy import ndarray

from ..preprocess.columns import Request, listing
from ..preprocess.stored import StoredRows, as_matrix
from ..preprocess.table import Table, Texts
from ..utils.errors import InputError
from ..utils.limits import check_expansion
from .arrays import Entry, array_table, as_texts, choose_array

CHUNK_CACHE_BYTES = 1 << 26  # so that a compressed chunk is unpacked once in a pass
_CELL_MATRICES = ("X", "obsm/", "layers/", "raw/X")  # those with a row for each cell


def read_hdf5(path: Path, request: Request) -> Table:
    """The file stays open for as long as the table is referred to."""
    file = h5py.File(path, "r", locking=False, rdcc_nbytes=CHUNK_CACHE_BYTES)
    try:
        return _table(file, path, request)
    except BaseException:
        file.close()
        raise


def _table(file: h5py.File, path: Path, request: Request) -> Table:
    if any("pandas_type" in node.attrs for node in file.values() if node is not None):
        raise InputError(f"{path} is in pandas' own layout; save it with to_parquet instead")
    entries, cells = _entries(file), isinstance(file.get("obs"), h5py.Group) and "var" in file
    if cells:
        entries = {name: e for name, e in entries.items() if name.startswith(_CELL_MATRICES)}
    name = choose_array(entries, request, path)
    dataset = file[name]

    asked = request.config.id_column, request.config.truth

    def vector(wanted: str) -> Texts | None:
        places = (f"obs/{wanted}", f"{dataset.parent.name}/{wanted}", wanted)
        found = (_vector(file[place], len(dataset), path) for place in places if place in file)
        texts = next(filter(None, found), None)
        if cells and not texts and wanted not in names and wanted in asked:
            raise InputError(
                f"{path} has no column {wanted!r}; obs has {listing(list(file['obs']))}"
            )
        return texts

    names: list[str] = []
    if cells and not name.startswith("obsm/") and dataset.ndim == 2:
        genes = _index(file.get("raw/var" if name == "raw/X" else "var"), dataset.shape[1], path)
        names = genes(0, dataset.shape[1]).tolist() if genes else []
    table = array_table(_rows(dataset, path), str(path), request, names, vector)
    if cells and not table.ids:
        return replace(table, ids=_index(file["obs"], len(dataset), path))
    return table


def _entries(file: h5py.File) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}

    def note(name: str, node: h5py.HLObject) -> None:
        if isinstance(node, h5py.Group) and {"data", "indices", "indptr"} <= node.keys():
            entries[name] = Entry((0, 0), np.dtype(float), sparse=True)
        elif isinstance(node, h5py.Dataset) and node.shape:
            entries[name] = Entry(node.shape, node.dtype)

    file.visititems(note)
    return entries


def _rows(dataset: h5py.Dataset, path: Path) -> StoredRows:
    size = math.prod(dataset.shape) * dataset.dtype.itemsize
    stored = size if dataset.is_virtual else dataset.id.get_storage_size()

    def read(start: int, stop: int) -> ndarray:
        check_expansion(size, stored, path)  # not sooner, so that a dry run can plan for any shape
        return dataset[start:stop]

    return StoredRows(read, as_matrix(dataset.shape), dataset.dtype)


def _index(frame: Any, rows: int, path: Path) -> Texts | None:
    """The row names of one of AnnData's tables."""
    name = frame.attrs.get("_index") if isinstance(frame, h5py.Group) else None
    return _vector(frame[name], rows, path) if name and name in frame else None


def _vector(node: Any, rows: int, path: Path) -> Texts | None:
    """A dataset of one value per row, or AnnData's categorical or nullable column."""
    if isinstance(node, h5py.Dataset):
        if node.shape not in ((rows,), (rows, 1)):
            return None
        cells = _rows(node, path)
        return lambda start, stop: as_texts(cells[start:stop].ravel())
    if {"codes", "categories"} <= node.keys() and node["codes"].shape == (rows,):
        levels = np.append(as_texts(_rows(node["categories"], path)[:].ravel()), "")  # code -1
        return lambda start, stop: levels[node["codes"][start:stop]]
    if {"values", "mask"} <= node.keys() and (texts := _vector(node["values"], rows, path)):
        return lambda start, stop: np.where(node["mask"][start:stop], "", texts(start, stop))
    return None
