"""Opens an input by what it holds, whatever its name."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError

import h5py
from numpy import ndarray

from ..config import TEXT_SETTINGS, Config
from ..parallel.communicator import Communicator
from ..preprocess.columns import Request
from ..preprocess.stored import StoredRows
from ..preprocess.table import Table
from ..utils.errors import InputError
from ..utils.watch import Watch
from .hdf5_reader import read_hdf5
from .numpy_reader import read_npy, read_npz

BATCH_VALUES = 1 << 23
_MAGIC = {b"\x93NUMPY": "npy", b"PK\x03\x04": "npz", b"PK\x05\x06": "npz", b"PAR1": "Parquet"}
_REFUSED = {
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "pickled, and that is never loaded",
    (b"\xd0\xcf\x11\xe0",): "an Excel workbook",
}
_SUFFIXES = {".npy": "NumPy", ".npz": "NumPy", ".parquet": "Parquet", ".pq": "Parquet"}
_SUFFIXES |= dict.fromkeys((".h5", ".hdf5", ".h5ad"), "HDF5")
# What the libraries raise on a damaged file.
_DAMAGE = (
    *(OSError, ValueError, EOFError, LookupError, RuntimeError, TypeError, OverflowError),
    *(SyntaxError, TokenError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)


def read_table(
    inputs: Path | Sequence[Path], config: Config, comm: Communicator | None = None
) -> Table:
    """The values stay in the file if its format allows reading any range of rows."""
    (path,) = [inputs] if isinstance(inputs, Path) else inputs
    watch = Watch()
    with _explained(path, watch):
        kind = _kind(path, config, watch)
        if kind == "text":
            from .text.reader import read_text

            return replace(read_text(path, Request(config)), files=watch)
        table = _open(kind, path, Request(config), watch)
        return replace(table, values=table.values[:]) if kind == "npz" else table


def read_batches(path: Path, request: Request) -> Iterator[Table]:
    """The rows in order, a bounded number at a time. Trust them only once all are read."""
    watch = Watch()
    with _explained(path, watch):
        kind = _kind(path, request.config, watch)
        if kind == "text":
            from .text.reader import text_batches

            batches = text_batches(path, request)
        else:
            table = _open(kind, path, request, watch)
            batches = table.batches(max(1, BATCH_VALUES // (table.schema.width + 8)))
        for batch in batches:
            yield batch
            watch.check_now_and_then()
        watch.check()


def _kind(path: Path, config: Config, watch: Watch) -> str:
    kind = "Parquet"
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a pipe or a device; save its contents to a file")
        watch.add(path)
        with path.open("rb") as file:
            start = file.read(8)
        if not start:
            raise InputError(f"{path} is empty")
        kind = next((name for magic, name in _MAGIC.items() if start.startswith(magic)), "")
        kind = kind or ("HDF5" if h5py.is_hdf5(path) else "text")
    if kind == "text" and (promised := _SUFFIXES.get(path.suffix.lower())):
        raise InputError(f"{path} is cut short, pickled, or no {promised} file")
    for magic, name in _REFUSED.items() if kind == "text" else ():
        if start.startswith(magic):
            raise InputError(f"{path} is {name}; save a plain table as CSV, Parquet or .npy")
    if config.dataset is not None and kind not in ("HDF5", "npz"):
        raise InputError(f"--dataset is for HDF5 and .npz files, and {path} is neither")
    for name in TEXT_SETTINGS if kind != "text" else ():
        if getattr(config, name) != getattr(Config, name):
            raise InputError(f"--{name.replace('_', '-')} is for text tables, and {path} is none")
    return kind


def _open(kind: str, path: Path, request: Request, watch: Watch) -> Table:
    if kind == "Parquet":
        from .parquet_reader import read_parquet

        table = read_parquet(path, request, watch)
    elif kind == "HDF5":
        table = read_hdf5(path, request, watch)
    else:
        table = {"npy": read_npy, "npz": read_npz}[kind](path, request)

    def explaining(read: Callable[[int, int], ndarray]) -> Callable[[int, int], ndarray]:
        def checked(start: int, stop: int) -> ndarray:
            watch.check_now_and_then()
            with _explained(path, watch):
                return read(start, stop)

        return checked

    values = table.values
    return replace(
        table,
        values=replace(values, read=explaining(values.read))
        if isinstance(values, StoredRows)
        else values,
        ids=table.ids and explaining(table.ids),
        truth=table.truth and explaining(table.truth),
        described=table.described and explaining(table.described),
        files=watch,
    )


@contextmanager
def _explained(path: Path, watch: Watch) -> Iterator[None]:
    """Turn what a library raises on a bad file into one line that names the file."""
    try:
        yield
    except InputError:
        watch.check()
        raise
    except MemoryError:
        raise InputError(f"{path} does not fit in memory") from None
    except _DAMAGE as error:
        watch.check()
        reason = getattr(error, "strerror", None) or f"it is cut short or damaged ({error})"
        raise InputError(f"cannot read {path}: {' '.join(reason.split())[:300]}") from None
