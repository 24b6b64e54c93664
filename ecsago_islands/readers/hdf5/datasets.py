"""Datasets as rows and as texts, and the groups in which AnnData keeps its other kinds of array."""

import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy import ndarray

from ...utils.errors import InputError
from ...utils.limits import check_expansion
from ...utils.watch import Watch
from ..arrays import as_texts
from ..table.record import Texts
from ..table.stored import StoredRows, as_matrix
from .links import files_of, follow, stored_parts
from .sparse import Compressed

_SPARSE_PARTS = "data", "indices", "indptr"


def is_sparse_group(node: Any) -> bool:
    return isinstance(node, h5py.Group) and set(_SPARSE_PARTS) <= node.keys()


def dense_rows(dataset: h5py.Dataset, path: Path, watch: Watch) -> StoredRows:
    if not isinstance(dataset, h5py.Dataset) or not dataset.shape:
        raise InputError(f"{dataset.name} in {path} is no array")
    for file in files_of(dataset, path):
        watch.add(file)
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


def is_frame_group(node: Any) -> bool:
    return isinstance(node, h5py.Group) and "column-order" in node.attrs


def numeric_columns(frame: h5py.Group) -> dict[str, h5py.Dataset]:
    """Of one of AnnData's tables, in their order."""
    nodes = {
        name: frame.get(name) for name in np.ravel(frame.attrs["column-order"]).astype(str).tolist()
    }
    return {
        name: node
        for name, node in nodes.items()
        if isinstance(node, h5py.Dataset) and node.ndim == 1 and node.dtype.kind in "biuf"
        if "categories" not in node.attrs
    }


def frame_rows(frame: h5py.Group, path: Path, watch: Watch) -> StoredRows:
    columns = [dense_rows(node, path, watch) for node in numeric_columns(frame).values()]
    shape, dtype = (len(columns[0]), len(columns)), np.result_type(*{c.dtype for c in columns})
    return StoredRows(lambda a, b: np.hstack([c[a:b] for c in columns], dtype=dtype), shape, dtype)


def sparse_shape(group: h5py.Group) -> tuple[int, int]:
    """(0, 0) if it does not say."""
    shape = np.asarray(group.attrs.get("shape", ()))
    return tuple(shape.tolist()) if shape.shape == (2,) and shape.dtype.kind in "iu" else (0, 0)


def compressed(group: h5py.Group, path: Path, watch: Watch) -> Compressed:
    name, kind = group.name.strip("/"), group.attrs.get("encoding-type")
    kind = kind.decode() if isinstance(kind, bytes) else str(kind)
    if kind not in ("csr_matrix", "csc_matrix"):
        raise InputError(f"{name} in {path} is sparse, but not laid out as AnnData does it")
    data, indices, indptr = (dense_rows(follow(group, n, path), path, watch) for n in _SPARSE_PARTS)
    return Compressed(data, indices, indptr, sparse_shape(group), kind == "csr_matrix", name, path)


def index_texts(frame: Any, rows: int, path: Path, watch: Watch) -> Texts | None:
    """The row names of one of AnnData's tables."""
    name = frame.attrs.get("_index") if isinstance(frame, h5py.Group) else None
    if not name or name not in frame:
        return None
    if not (texts := vector_texts(follow(frame, name, path), rows, path, watch)):
        raise InputError(f"{frame.name[1:]} in {path} does not have {rows:,} names, as it should")
    return texts


def vector_texts(node: Any, rows: int, path: Path, watch: Watch) -> Texts | None:
    """A dataset of one value per row, or AnnData's categorical or nullable column."""

    def column(member: Any) -> StoredRows | None:
        fits = getattr(member, "shape", None) in ((rows,), (rows, 1))
        return dense_rows(member, path, watch) if fits else None

    def categorical(codes: StoredRows, named: Any) -> Texts:
        count = len(named["values"] if isinstance(named, h5py.Group) else named)
        names = vector_texts(named, count, path, watch)
        levels = np.append(names(0, count) if names else np.empty(0, object), "")  # code -1

        def categories(start: int, stop: int) -> ndarray:
            found = codes[start:stop].ravel()
            if ((found < -1) | (found >= len(levels) - 1)).any():
                raise InputError(
                    f"{node.name[1:]} in {path} has a code for which it has no category"
                )
            return levels[found]

        return categories

    if isinstance(node, h5py.Dataset):
        if (cells := column(node)) is None:
            return None
        if isinstance(named := node.attrs.get("categories"), h5py.Reference):  # AnnData 0.7
            return categorical(cells, node.file[named])
        return lambda start, stop: as_texts(cells[start:stop].ravel())
    if {"codes", "categories"} <= node.keys() and (codes := column(node["codes"])):
        return categorical(codes, node["categories"])
    if {"values", "mask"} <= node.keys() and (mask := column(node["mask"])):
        texts = vector_texts(node["values"], rows, path, watch)
        return texts and (lambda a, b: np.where(mask[a:b].ravel(), "", texts(a, b)))
    return None


def _missing_filters(dataset: h5py.Dataset) -> list[str]:
    settings = dataset.id.get_create_plist()
    filters = map(settings.get_filter, range(settings.get_nfilters()))
    return [
        f"{code} {name.decode(errors='replace')[:40]}".strip()
        for code, _, _, name in filters
        if not h5py.h5z.filter_avail(code)
    ]
