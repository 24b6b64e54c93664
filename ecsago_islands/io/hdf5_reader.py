"""HDF5 files, and among them AnnData's .h5ad."""

import math
import posixpath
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
from ..utils.watch import Watch
from .arrays import Entry, array_table, as_texts, choose_array
from .hdf5_links import files_of, follow, stored_parts, walk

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
    cells = isinstance(file.get("obs"), h5py.Group) and "var" in file  # AnnData
    name = _choose(file, cells, request, path)
    dataset = _watched(file[name], path, watch)
    asked = request.config.id_column, request.config.truth

    def vector(wanted: str) -> Texts | None:
        places = (f"obs/{wanted}", posixpath.join(posixpath.dirname(name), wanted), wanted)
        nodes = (follow(file, place, path) for place in places if place in file)
        found = (_vector(node, len(dataset), path, watch) for node in nodes)
        texts = next(filter(None, found), None)
        if cells and not texts and wanted not in names and wanted in asked:
            raise InputError(
                f"{path} has no column {wanted!r}; obs has {listing(list(file['obs']))}"
            )
        return texts

    names: list[str] = []
    if cells and not name.startswith("obsm/") and dataset.ndim == 2:
        frame = file.get("raw/var" if name == "raw/X" else "var")
        genes = _index(frame, dataset.shape[1], path, watch)
        names = genes(0, dataset.shape[1]).tolist() if genes else []
    table = array_table(_rows(dataset, path), str(path), request, names, vector)
    if cells and not table.ids:
        table = replace(table, ids=_index(file["obs"], len(dataset), path, watch))
    return replace(table, read_as={"dataset": name})


def _choose(file: h5py.File, cells: bool, request: Request, path: Path) -> str:
    """The name of the dataset to read. One with several names is a candidate only once."""
    nodes = {n: node for n, node in walk(file) if not cells or n.startswith(_CELL_MATRICES)}
    if any("pandas_type" in node.attrs for node in nodes.values() if node is not None):
        raise InputError(f"{path} is in pandas' own layout; save it with to_parquet instead")
    wanted = request.config.dataset or (request.earlier and request.earlier.dataset) or ""
    wanted = wanted.strip("/")
    if wanted and wanted in file and (not cells or wanted.startswith(_CELL_MATRICES)):
        target = follow(file, wanted, path)
        nodes = {n: node for n, node in nodes.items() if node is not None and node != target}
        nodes[wanted] = target

    entries = {}
    for name, node in nodes.items():
        if node is None:  # a dangling link, which may have been the table
            follow(file, name, path)
        elif isinstance(node, h5py.Group) and {"data", "indices", "indptr"} <= node.keys():
            entries[name] = Entry((0, 0), np.dtype(float), sparse=True)
        elif isinstance(node, h5py.Dataset) and node.shape:
            entries[name] = Entry(node.shape, node.dtype)
    return choose_array(entries, request, path)


def _watched(node: h5py.HLObject, path: Path, watch: Watch) -> h5py.HLObject:
    for file in files_of(node, path):
        watch.add(file)
    return node


def _rows(dataset: h5py.Dataset, path: Path) -> StoredRows:
    size = math.prod(dataset.shape) * dataset.dtype.itemsize
    stored = size if dataset.is_virtual else dataset.id.get_storage_size()
    filters = [name for part in stored_parts(dataset, path) for name in _missing_filters(part)]

    def read(start: int, stop: int) -> ndarray:
        check_expansion(size, stored, path)  # not sooner, so that a dry run can plan for any shape
        try:
            return dataset[start:stop]
        except OSError:
            if not filters:
                raise
            raise InputError(
                f"{dataset.name} in {path} needs the HDF5 filter {filters[0]}, which is not "
                "installed. Set HDF5_PLUGIN_PATH to its plugin's folder, or save the data with gzip"
            ) from None

    return StoredRows(read, as_matrix(dataset.shape), dataset.dtype)


def _missing_filters(dataset: h5py.Dataset) -> list[str]:
    settings = dataset.id.get_create_plist()
    filters = map(settings.get_filter, range(settings.get_nfilters()))
    return [
        f"{code} {name.decode(errors='replace')[:40]}".strip()
        for code, _, _, name in filters
        if not h5py.h5z.filter_avail(code)
    ]


def _index(frame: Any, rows: int, path: Path, watch: Watch) -> Texts | None:
    """The row names of one of AnnData's tables."""
    name = frame.attrs.get("_index") if isinstance(frame, h5py.Group) else None
    if not name or name not in frame:
        return None
    return _vector(follow(frame, name, path), rows, path, watch)


def _vector(node: Any, rows: int, path: Path, watch: Watch) -> Texts | None:
    """A dataset of one value per row, or AnnData's categorical or nullable column."""
    if isinstance(node, h5py.Dataset):
        if node.shape not in ((rows,), (rows, 1)):
            return None
        cells = _rows(_watched(node, path, watch), path)
        return lambda start, stop: as_texts(cells[start:stop].ravel())
    if {"codes", "categories"} <= node.keys() and node["codes"].shape == (rows,):
        _watched(node, path, watch)
        levels = np.append(as_texts(_rows(node["categories"], path)[:].ravel()), "")  # code -1
        return lambda start, stop: levels[node["codes"][start:stop]]
    if {"values", "mask"} <= node.keys() and (texts := _vector(node["values"], rows, path, watch)):
        _watched(node, path, watch)
        return lambda start, stop: np.where(node["mask"][start:stop], "", texts(start, stop))
    return None
