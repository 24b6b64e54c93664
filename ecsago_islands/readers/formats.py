"""Recognises a file by what it holds, whatever its name."""

from pathlib import Path

import h5py

from ..config import TEXT_SETTINGS, Config
from ..utils.errors import InputError

SUFFIXES = {".npy": "npy", ".npz": "npz", ".parquet": "Parquet", ".pq": "Parquet", ".fcs": "FCS"}
SUFFIXES |= dict.fromkeys((".h5", ".hdf5", ".h5ad"), "HDF5")
PACKED = (".gz", ".bz2", ".xz", ".zst")
_MAGIC = {b"\x93NUMPY": "npy", b"PK\x03\x04": "npz", b"PK\x05\x06": "npz", b"PAR1": "Parquet"}
_MAGIC |= dict.fromkeys((b"FCS1.", b"FCS2.", b"FCS3."), "FCS")
_REFUSED = {
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "pickled, and that is never loaded",
    (b"\xd0\xcf\x11\xe0",): "an Excel workbook",
}


def format_of(path: Path) -> str:
    """One of the values of SUFFIXES, or else "text"."""
    start = _start(path)
    kind = next((name for magic, name in _MAGIC.items() if start.startswith(magic)), "")
    return kind or ("HDF5" if h5py.is_hdf5(path) else "text")


def checked_format(path: Path, config: Config) -> str:
    """Refuses what no reader takes, and settings that are for another format."""
    if not (start := _start(path)):
        raise InputError(f"{path} is empty")
    kind = format_of(path)
    if kind == "text" and (promised := SUFFIXES.get(path.suffix.lower())):
        name = "NumPy" if promised in ("npy", "npz") else promised
        raise InputError(f"{path} is cut short, pickled, or no {name} file")
    for magic, name in _REFUSED.items() if kind == "text" else ():
        if start.startswith(magic):
            raise InputError(f"{path} is {name}; save a plain table as CSV, Parquet or .npy")
    if config.dataset is not None and kind not in ("HDF5", "npz"):
        raise InputError(f"--dataset is for HDF5 and .npz files, and {path} is neither")
    if config.compensate and kind != "FCS":
        raise InputError(f"--compensate needs an FCS file's spillover matrix, and {path} is no FCS")
    for name in TEXT_SETTINGS if kind != "text" else ():
        if getattr(config, name) != getattr(Config, name):
            raise InputError(f"--{name.replace('_', '-')} is for text tables, and {path} is none")
    return kind


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)
