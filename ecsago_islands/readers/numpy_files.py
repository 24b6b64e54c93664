"""NumPy's .npy and .npz files. Nothing is ever unpickled."""

import math
import mmap
import os
import weakref
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
from numpy import ndarray

from ..utils.errors import InputError
from ..utils.limits import check_expansion, check_room, check_shape
from .arrays import Entry, array_table, as_texts, check_sparse, choose_array
from .foreign import archive_error
from .table.columns import Request
from .table.record import Table, Texts, held
from .table.sparse import sparse_rows
from .table.stored import StoredRows, Values, as_matrix


def read_npy(path: Path, request: Request) -> Table:
    with path.open("rb") as file:
        shape, _, dtype = _header(file, path)
        if file.tell() + math.prod(shape) * dtype.itemsize > path.stat().st_size:
            raise InputError(f"{path} is cut short: it declares shape {shape} of {dtype}")
    return array_table(_mapped_rows(path), str(path), request)


def read_npz(path: Path, request: Request) -> Table:
    """The rows are quick to read only in order, by one thread."""
    archive = zipfile.ZipFile(path)
    members = {n.removesuffix(".npy"): n for n in archive.namelist() if n.endswith(".npy")}
    if not members:
        raise archive_error(archive.namelist(), path)
    entries = {}
    for name, member in members.items():
        with archive.open(member) as file:
            shape, _, dtype = _header(file, None)
        entries[name] = Entry(shape, dtype)
    if {"format", "shape", "data"} <= members.keys():
        check_sparse(str(path), request)
        if request.config.dataset is not None:
            raise InputError(f"{path} holds one sparse matrix, so --dataset has nothing to choose")
        chosen, values = None, _sparse_rows(archive, members, path)
    else:
        chosen = choose_array(entries, request, path)
        values = _zipped_rows(archive, members[chosen], path)

    def vector(name: str) -> Texts | None:
        if name not in entries or entries[name].shape != values.shape[:1]:
            return None
        return held(as_texts(_zipped_rows(archive, members[name], path)[:].ravel()))

    return replace(array_table(values, str(path), request, (), vector), read_as={"dataset": chosen})


def _sparse_rows(archive: zipfile.ZipFile, members: dict[str, str], path: Path) -> Values:
    """What `scipy.sparse.save_npz` wrote, in memory."""
    from scipy.sparse import load_npz

    for member in members.values():
        _zipped_rows(archive, member, path)  # which checks its size
    with np.load(path, allow_pickle=False) as arrays:
        shape = as_matrix(tuple(arrays["shape"].tolist()))
    check_shape(shape, path)
    check_room(3 * sum(info.file_size for info in archive.infolist()) + 8 * shape[0], path)
    matrix = load_npz(path)
    if hasattr(matrix, "indptr"):  # SciPy's own check skips a matrix whose indptr ends in 0
        matrix.check_format(full_check=True)
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("its indptr does not rise")
    return sparse_rows(matrix.reshape(shape))


def _header(file: IO[bytes], to_load: Path | None) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether the order is Fortran's, and the type. A file `to_load` is checked."""
    first = np.lib.format.read_magic(file)[0] == 1
    read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read(file)
    if to_load and dtype.hasobject:
        raise InputError(f"{to_load} holds pickled objects, which are never loaded; save numbers")
    return shape, fortran, dtype


def _zipped_rows(archive: zipfile.ZipFile, member: str, path: Path) -> Values:
    file, info = archive.open(member), archive.getinfo(member)
    shape, fortran, dtype = _header(file, path)
    offset, row_bytes = file.tell(), math.prod(shape[1:]) * dtype.itemsize
    size = math.prod(shape) * dtype.itemsize
    if offset + size > info.file_size:
        raise InputError(f"{path} is cut short: {member} declares shape {shape} of {dtype}")
    check_expansion(size, min(info.compress_size, path.stat().st_size), path)
    if not size or not shape:
        return np.empty(shape, dtype)

    def read(start: int, stop: int) -> ndarray:
        check_room((stop - start) * row_bytes, path)
        file.seek(offset + start * row_bytes)
        data = file.read((stop - start) * row_bytes)
        order = "F" if fortran else "C"
        return np.frombuffer(data, dtype).reshape((stop - start, *shape[1:]), order=order)  # type: ignore[call-overload]

    return read(0, shape[0]) if fortran else StoredRows(read, as_matrix(shape), dtype)


def _mapped_rows(path: Path) -> Values:
    """Each read maps the file anew, so that its pages are freed along with the rows it returns."""
    whole = np.load(path, mmap_mode="r", allow_pickle=False)
    if not whole.size or not whole.ndim:
        return whole
    shape, dtype, strides, offset = whole.shape, whole.dtype, whole.strides, whole.offset
    descriptor = os.open(path, os.O_RDONLY)  # held, in case the name is given to another file
    columns_span = dtype.itemsize + int(np.dot(np.subtract(shape[1:], 1), strides[1:]))

    def read(start: int, stop: int) -> ndarray:
        first = offset + start * strides[0]
        lead = first % mmap.ALLOCATIONGRANULARITY
        length = lead + (stop - start - 1) * strides[0] + columns_span
        try:
            pages = mmap.mmap(descriptor, length, access=mmap.ACCESS_READ, offset=first - lead)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {path} any longer: {error}") from None
        return np.ndarray((stop - start, *shape[1:]), dtype, pages, lead, strides)

    weakref.finalize(read, os.close, descriptor)
    return StoredRows(read, as_matrix(shape), dtype)
