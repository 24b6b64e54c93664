"""Opens an input: one file, several, or a folder."""

import logging
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy import ndarray

from ..config import Config
from ..parallel.communicator import Communicator
from ..preprocess.columns import Request
from ..preprocess.stored import StoredRows
from ..preprocess.table import Sources, Table, source_name
from ..utils.errors import InputError
from ..utils.watch import Watch
from .folders import list_folder
from .formats import checked_format
from .hdf5.reader import read_hdf5
from .joined_files import join_files
from .numpy_files import read_npy, read_npz

log = logging.getLogger(__name__)

BATCH_VALUES = 1 << 23
# What the libraries raise on a damaged file.
_DAMAGE = (
    *(OSError, ValueError, EOFError, LookupError, RuntimeError, TypeError, OverflowError),
    *(SyntaxError, TokenError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)


@dataclass(frozen=True)
class _Input:
    name: str
    kind: str
    files: dict[Path, Path]  # each with the folders whose names may hold keys
    watch: Watch


def read_table(
    inputs: Path | Sequence[Path], config: Config, comm: Communicator | None = None
) -> Table:
    """The values stay in their files if the format allows reading any range of rows.

    Every rank of `comm` calls this.
    """
    comm = comm or Communicator()
    with comm.collective_errors():
        found = _find(inputs, config)
        sizes = [file.stat().st_size for file in found.files] if len(found.files) > 1 else []
    views = comm.allgather(zlib.crc32(np.array(sizes, np.int64).tobytes()))
    with comm.collective_errors():
        if len(set(views)) > 1:
            raise InputError(f"all ranks need the same files, but they differ in {found.name}")

    def open_file(path: Path, config: Config) -> Table:
        with _explained(_subject(found, path), found.watch):
            if found.kind == "text":
                from .text.reader import read_text

                return read_text(path, Request(config))
            table = _open(found, path, Request(config))
            return replace(table, values=table.values[:]) if found.kind == "npz" else table

    paths = _separate(found)
    if len(paths) == 1:
        return replace(open_file(paths[0], config), files=found.watch)
    return replace(join_files(paths, found.name, config, open_file, comm), files=found.watch)


def read_batches(inputs: Path | Sequence[Path], request: Request) -> Iterator[Table]:
    """The rows in order, a bounded number at a time. Trust them only once all are read."""
    found = _find(inputs, request.config)
    paths = _separate(found)
    for path in paths:
        with _explained(_subject(found, path), found.watch):
            if found.kind == "text":
                from .text.reader import text_batches

                batches = text_batches(path, request)
            else:
                table = _open(found, path, request)
                batches = table.batches(max(1, BATCH_VALUES // (table.schema.width + 8)))
            for batch in batches:
                own = Sources((source_name(path),), np.array(batch.shape[:1]))
                yield replace(batch, sources=own) if len(paths) > 1 else batch
                found.watch.check_now_and_then()
    found.watch.check()


def _find(inputs: Path | Sequence[Path], config: Config) -> _Input:
    """The files of the inputs, which are watched from here on."""
    inputs, watch = [inputs] if isinstance(inputs, Path) else inputs, Watch()
    files: dict[Path, Path] = {}
    seen: dict[Path, Path] = {}
    kinds: dict[str, Path] = {}
    for given in inputs:
        with _explained(given, watch):
            parts = _parts(given, watch)
        for path in parts:
            with _explained(path, watch):
                watch.add(path)
                kinds.setdefault(checked_format(path, config), path)
            if (real := path.resolve()) in seen and len(inputs) > 1:
                raise InputError(f"{path} is in the input twice, the first time as {seen[real]}")
            below = path.relative_to(given) if len(inputs) == 1 else path
            files[path], seen[real] = below.parent, path
    (kind, first), *others = kinds.items()
    if others:
        raise InputError(
            f"the inputs must be of one format, but {first} is {kind} and "
            f"{others[0][1]} is {others[0][0]}"
        )
    name = str(inputs[0]) + (f" (and {len(inputs) - 1:,} more)" if len(inputs) > 1 else "")
    return _Input(name, kind, files, watch)


def _parts(path: Path, watch: Watch) -> list[Path]:
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a pipe or a device; save its contents to a file")
        return [path]
    listing = list_folder(path)
    if others := listing.others:
        log.info("left out %d other files in the folder, such as %s", len(others), others[0])
    watch.add(path, listing.unchanged)
    return listing.parts


def _separate(found: _Input) -> list[Path]:
    """The files to open one by one. Parquet's open together, with the first."""
    return list(found.files)[: 1 if found.kind == "Parquet" else None]


def _subject(found: _Input, path: Path) -> Path | str:
    return found.name if found.kind == "Parquet" else path


def _open(found: _Input, path: Path, request: Request) -> Table:
    kind, watch = found.kind, found.watch
    if kind == "Parquet":
        from .arrow.reader import read_parquet

        table = read_parquet(found.files, found.name, request)
    elif kind == "FCS":
        from .fcs.reader import read_fcs

        table = read_fcs(path, request)
    elif kind == "HDF5":
        table = read_hdf5(path, request, watch)
    else:
        table = {"npy": read_npy, "npz": read_npz}[kind](path, request)

    def explaining(read: Callable[[int, int], ndarray]) -> Callable[[int, int], ndarray]:
        def checked(start: int, stop: int) -> ndarray:
            watch.check_now_and_then()
            with _explained(_subject(found, path), watch):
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
def _explained(path: Path | str, watch: Watch) -> Iterator[None]:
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
