"""Opens an input file by what it holds. Nothing is ever unpickled."""

import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
from numpy import ndarray

from ..errors import InputError
from .stored import Values, hdf5_rows, npy_rows
from .table import Table

CHUNK_CACHE_BYTES = 1 << 26  # so that a compressed chunk is unpacked once in a pass
_NPY_MAGIC, _ZIP_MAGIC = b"\x93NUMPY", b"PK"
_BINARY = {".npy": "NumPy", ".npz": "NumPy", ".h5": "HDF5", ".hdf5": "HDF5", ".h5ad": "HDF5"}


def read_table(path: Path, dataset: str | None = None) -> Table:
    try:
        with path.open("rb") as file:
            start = file.read(len(_NPY_MAGIC))
        if not start:
            raise InputError(f"{path} is empty")
        if h5py.is_hdf5(path):
            return _table(_read_hdf5(path, dataset), path)
        if start.startswith(_ZIP_MAGIC) and zipfile.is_zipfile(path):
            return _table(_read_npz(path, dataset), path)
        if start != _NPY_MAGIC and (kind := _BINARY.get(path.suffix.lower())):
            raise InputError(f"{path} is cut short, or is not a {kind} file")
        if dataset is not None:
            raise InputError(f"--dataset is for HDF5 and .npz files, and {path} is neither")
        if start == _NPY_MAGIC:
            return _table(npy_rows(path), path)
        from .delimited import read_delimited

        return read_delimited(path)
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{path} does not fit in memory") from None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        if "mmap length" in reason:
            reason = "the file is cut short"
        elif "Python objects" in reason or "allow_pickle" in reason:
            reason = "it holds pickled objects, which are never loaded; save plain numbers"
        raise InputError(f"cannot read {path}: {reason}") from None


def _table(values: Values, path: Path) -> Table:
    vector = isinstance(values, ndarray) and values.ndim == 1
    return Table(np.asarray(values)[:, None] if vector else values, str(path))


def _read_npz(path: Path, dataset: str | None) -> ndarray:
    formats = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}
    arrays = {}
    with np.load(path, allow_pickle=False) as archive:
        for member in archive.zip.namelist():
            if member.endswith(".npy"):
                with archive.zip.open(member) as file:
                    shape, _, dtype = formats[min(np.lib.format.read_magic(file)[0], 2)](file)
                arrays[member.removesuffix(".npy")] = shape, dtype
        return archive[_choose(arrays, dataset, path)]


def _read_hdf5(path: Path, dataset: str | None) -> Values:
    arrays = {}

    def note(name: str, node: h5py.HLObject) -> None:
        if isinstance(node, h5py.Dataset) and node.shape:
            arrays[name] = node.shape, node.dtype

    file = h5py.File(path, "r", locking=False, rdcc_nbytes=CHUNK_CACHE_BYTES)
    try:
        file.visititems(note)
        return hdf5_rows(file[_choose(arrays, dataset and dataset.strip("/"), path)], path)
    except BaseException:
        file.close()
        raise


def _choose(
    arrays: dict[str, tuple[tuple[int, ...], np.dtype]], wanted: str | None, path: Path
) -> str:
    """The wanted array, or else the file's only matrix of numbers, or else its only vector."""
    if wanted in arrays:
        return wanted
    numeric = {name: shape for name, (shape, dtype) in arrays.items() if dtype.kind in "biuf"}
    matrices = [name for name, shape in numeric.items() if len(shape) == 2]
    candidates = matrices or list(numeric) or list(arrays)
    if not candidates:
        raise InputError(f"{path} holds no arrays")
    if wanted is None and len(candidates) == 1:
        return candidates[0]
    listing = ", ".join(f"{name} {arrays[name][0]}" for name in candidates[:30])
    problem = "holds several arrays" if wanted is None else f"has no array {wanted!r}"
    raise InputError(f"{path} {problem}; choose with --dataset from: {listing}")
