"""Recognises a file by what it holds, whatever its name."""

import logging
from collections.abc import Sequence
from pathlib import Path

import h5py

from ..config import TEXT_SETTINGS, Config
from ..utils.errors import InputError
from .foreign import check_start
from .table.columns import listing

log = logging.getLogger(__name__)

SUFFIXES = {".npy": "npy", ".npz": "npz", ".parquet": "Parquet", ".pq": "Parquet", ".fcs": "FCS"}
SUFFIXES |= dict.fromkeys((".h5", ".hdf5", ".h5ad"), "HDF5")
SUFFIXES |= dict.fromkeys((".arrow", ".arrows", ".feather"), "Arrow")
PACKED = (".gz", ".bz2", ".xz", ".zst")
COLUMNAR = ("Parquet", "Arrow")  # several files of these are opened as one
_MAGIC = {b"\x93NUMPY": "npy", b"PK\x03\x04": "npz", b"PK\x05\x06": "npz", b"PAR1": "Parquet"}
_MAGIC |= dict.fromkeys((b"FCS1.", b"FCS2.", b"FCS3."), "FCS")
_MAGIC |= dict.fromkeys((b"ARROW1", b"\xff\xff\xff\xff"), "Arrow")


def format_of(path: Path) -> str:
    """One of the values of SUFFIXES, or else "text"."""
    start = _start(path)
    kind = next((name for magic, name in _MAGIC.items() if start.startswith(magic)), "")
    return kind or ("HDF5" if h5py.is_hdf5(path) else "text")


def checked_format(path: Path, config: Config) -> str:
    """Refuses what no reader takes, and settings that are for another format."""
    if not (start := _start(path)):
        raise InputError(f"{path} is empty")
    if (kind := format_of(path)) == "text":
        promised = SUFFIXES.get(path.suffix.lower())
        check_start(start, path)
        if promised:
            name = "NumPy" if promised in ("npy", "npz") else promised
            raise InputError(f"{path} is cut short, pickled, or no {name} file")
    if start.startswith(b"MATLAB"):
        log.warning("MATLAB stores a matrix turned, so its columns are the rows of %s", path)
    if config.dataset is not None and kind not in ("HDF5", "npz"):
        raise InputError(f"--dataset is for HDF5 and .npz files, and {path} is neither")
    if config.compensate and kind != "FCS":
        raise InputError(f"--compensate needs an FCS file's spillover matrix, and {path} is no FCS")
    for name in TEXT_SETTINGS if kind != "text" else ():
        if getattr(config, name) != getattr(Config, name):
            raise InputError(f"--{name.replace('_', '-')} is for text tables, and {path} is none")
    return kind


def warn_of_empty(files: Sequence[Path]) -> None:
    if files:
        log.warning("there are no rows in %s", listing([str(file)[-60:] for file in files]))


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)
