"""Opens an input: one file, several, or a folder."""

import logging
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy import ndarray

from ..config import Config
from ..parallel.communicator import Communicator
from ..utils.errors import EmptyInput, InputError
from ..utils.watch import Watch
from .embeddings import check_axes
from .folders import list_folder, table_root
from .formats import COLUMNAR, checked_format, warn_of_empty
from .hdf5.reader import read_hdf5
from .joined_files import join_files
from .numpy_files import read_npy, read_npz
from .table.columns import Request
from .table.record import Sources, Table, source_name, sources_of
from .table.stored import StoredRows

log = logging.getLogger(__name__)

BATCH_VALUES = 1 << 23
TURN_ROWS = 1 << 20  # as in the largest usual row group of Parquet, which is decoded whole
# What the libraries raise on a damaged file.
_DAMAGE = (
    *(OSError, ValueError, EOFError, LookupError, RuntimeError, TypeError, OverflowError),
    *(SyntaxError, TokenError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, ZeroDivisionError),
)


# Gives some batches, each with the number in its file of its first row.
Turn = Callable[[], Iterator[tuple[int, Table]]]


@dataclass(frozen=True)
class _Input:
    name: str
    kind: str
    files: dict[Path, Path]  # each with the folders whose names may hold keys
    named: list[Path]  # those, and the files of no bytes
    watch: Watch


def read_table(
    inputs: Path | Sequence[Path],
    config: Config,
    comm: Communicator | None = None,
    every: bool = False,
) -> Table:
    """The values stay in their files if the format allows reading any range of rows.

    Every rank of `comm` calls this. `every` is as in `Request`.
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
        request = Request(config, every=every and not config.columns)
        with _explained(_subject(found, path), found.watch):
            if found.kind == "text":
                from .text.reader import read_text

                return read_text(path, request)
            table = _open(found, path, request)
            return replace(table, values=table.values[:]) if found.kind == "npz" else table

    paths = _separate(found)
    if len(paths) == 1:
        table = open_file(paths[0], config)
    else:
        table = join_files(paths, found.name, config, open_file, comm)
    return replace(table, files=found.watch, sources=_all_sources(found, table))


def read_batches(inputs: Path | Sequence[Path], request: Request) -> Iterator[Table]:
    """The rows in order, a bounded number at a time. Trust them only once all are read."""
    return (batch for turn in read_turns(inputs, request, 1) for _, batch in turn())


def read_turns(
    inputs: Path | Sequence[Path], request: Request, ranks: int, scale: int = 1
) -> Iterator[Turn]:
    """The input in order, cut up for so many `ranks` to take in turn. Little is read for a turn
    that is not called, unless the input is one text file. A batch holds `scale` times BATCH_VALUES.
    """
    found = _find(inputs, request.config)
    paths, empty = _separate(found), list[Path]()

    def batches(path: Path, numbered: Iterable[tuple[int, Table]]) -> Iterator[tuple[int, Table]]:
        with _explained(_subject(found, path), found.watch), _noting_empty(path, paths, empty):
            for first, batch in numbered:
                own = Sources((source_name(path),), np.array(batch.shape[:1]))
                sources = batch.sources or (own if len(found.named) > 1 else None)
                yield first, replace(batch, files=found.watch, sources=sources)
                found.watch.check_now_and_then()

    for path in paths:
        if found.kind == "text":
            from .text.reader import text_batches

            chunks = batches(path, _numbered(text_batches(path, request)))
            whole = len(paths) >= ranks
            yield from [partial(iter, chunks)] if whole else (partial(iter, [c]) for c in chunks)
            continue
        with _explained(_subject(found, path), found.watch), _noting_empty(path, paths, empty):
            table = _open(found, path, request)
            check_axes(table, request)
            rows, step = table.shape[0], max(1, scale * BATCH_VALUES // (table.schema.width + 8))
            length = min(TURN_ROWS, -(-rows // ranks)) if ranks > 1 else rows
            for start in range(0, rows, length):
                yield partial(batches, path, table.batches(step, start, min(start + length, rows)))
    found.watch.check()


def _numbered(tables: Iterable[Table]) -> Iterator[tuple[int, Table]]:
    first = 0
    for table in tables:
        yield first, table
        first += table.shape[0]


@contextmanager
def _noting_empty(path: Path, paths: list[Path], empty: list[Path]) -> Iterator[None]:
    try:
        yield
    except EmptyInput:
        empty.append(path)
        if empty == paths:
            raise
        warn_of_empty([path])


def _find(inputs: Path | Sequence[Path], config: Config) -> _Input:
    """The files of the inputs, which are watched from here on."""
    inputs, watch = [inputs] if isinstance(inputs, Path) else inputs, Watch()
    files: dict[Path, Path] = {}
    seen: dict[Path, Path] = {}
    for given in inputs:
        with _explained(given, watch):
            parts = _parts(given, watch)
        for path in parts:
            with _explained(path, watch):
                watch.add(path)
            if (real := path.resolve()) in seen:
                raise InputError(f"{path} is in the input twice, the first time as {seen[real]}")
            below = path.relative_to(given) if len(inputs) == 1 else path
            files[path], seen[real] = below.parent, path
    _warn_of_logs(inputs)
    filled = {path: below for path, below in files.items() if path.stat().st_size} or files
    warn_of_empty([path for path in files if path not in filled])
    name = str(inputs[0]) + (f" (and {len(inputs) - 1:,} more)" if len(inputs) > 1 else "")
    return _Input(name, _one_format(filled, config, watch), filled, list(files), watch)


def _one_format(files: Iterable[Path], config: Config, watch: Watch) -> str:
    kinds: dict[str, Path] = {}
    for path in files:
        with _explained(path, watch):
            kinds.setdefault(checked_format(path, config), path)
    (kind, first), *others = kinds.items()
    if others:
        raise InputError(
            f"the inputs must be of one format, but {first} is {kind} and "
            f"{others[0][1]} is {others[0][0]}"
        )
    return kind


def _parts(path: Path, watch: Watch) -> list[Path]:
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a pipe or a device; save its contents to a file")
        if path.is_symlink() and not path.exists():
            raise InputError(f"{path} is a link to {path.readlink()}, which does not exist")
        return [path]
    listing = list_folder(path)
    for level, text in listing.notices:
        log.log(level, "%s", text)
    watch.add(path, listing.unchanged)
    return listing.parts


def _warn_of_logs(inputs: Iterable[Path]) -> None:
    """A shell's pattern takes a table's files whether or not they are current."""
    folders = {path.parent for path in inputs if path.suffix == ".parquet"}
    for root, foreign in dict(filter(None, map(table_root, sorted(folders)))).items():
        log.warning("the files are read as they were named, but %s", foreign.error(root))


def _all_sources(found: _Input, table: Table) -> Sources | None:
    """With the files that have no rows."""
    read = table.sources or Sources(
        (source_name(next(iter(found.files))),), np.array([table.shape[0]])
    )
    rows = dict(zip(read.names, read.rows, strict=True))
    return sources_of(found.named, np.array([rows.get(source_name(p), 0) for p in found.named]))


def _separate(found: _Input) -> list[Path]:
    """The files to open one by one. Columnar ones open together, with the first."""
    return list(found.files)[: 1 if found.kind in COLUMNAR else None]


def _subject(found: _Input, path: Path) -> Path | str:
    return found.name if found.kind in COLUMNAR else path


def _open(found: _Input, path: Path, request: Request) -> Table:
    kind, watch = found.kind, found.watch
    if kind in COLUMNAR:
        from .arrow.reader import read_arrow

        table = read_arrow(found.files, kind, found.name, request)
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
