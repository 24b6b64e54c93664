"""Several files of one format as one table, with their columns matched by name.

The ranks divide the files to learn their rows and columns. After that, a rank opens a file only
when it needs its rows.
"""

import logging
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from ..config import Config
from ..parallel.communicator import Communicator
from ..utils.errors import EmptyInput, InputError
from ..utils.notices import Notice, held_notices
from .embeddings import joined_embedding, with_centring
from .formats import warn_of_empty
from .table.columns import Schema, listing
from .table.record import Embedding, SingleCellData, Sources, Table, Texts, source_name
from .table.sparse import Csr, SparseRows
from .table.stored import FINGERPRINT_ROWS, StoredRows

log = logging.getLogger(__name__)

FILES_HELD = 8  # open at once, of those whose rows stay in the file
NOTICES_SHOWN = 20
_TEXTS = ("ids", "truth", "described")

Open = Callable[[Path, Config], Table]


@dataclass(frozen=True)
class Outline:
    """What the other ranks need to know of a file."""

    rows: int
    schema: Schema
    dtype: str
    texts: list[str]  # those of _TEXTS that it has
    id_name: str
    read_as: dict[str, Any]
    notices: list[Notice]
    row_values: int  # that a sparse row stores on average, or 0 for dense rows
    genes: int | None  # a checksum of their names, if it has an expression matrix
    embedding: Embedding | None
    aliases: dict[str, str]
    counters: list[str]


class _Files:
    """Opens each file when it is needed. One that had to be loaded whole is kept."""

    def __init__(self, paths: Sequence[Path], config: Config, open_file: Open) -> None:
        self.paths, self.configs = paths, [config] * len(paths)
        self._open, self._lock = open_file, threading.Lock()
        self._tables: dict[int, Table] = {}
        self._closable: deque[int] = deque()

    def __getitem__(self, number: int) -> Table:
        with self._lock:
            if number not in self._tables:
                with held_notices():  # they were shown with the outline
                    self._opened(number)
            return self._tables[number]

    def outline(self, number: int) -> Outline | None:
        """None for a file with no rows."""
        try:
            with held_notices() as notices:
                table = self._opened(number)
        except EmptyInput:
            return None
        values, cells = table.values, table.cells
        return Outline(
            table.shape[0],
            table.schema,
            values.dtype.str,
            [role for role in _TEXTS if getattr(table, role)],
            table.id_name,
            dict(table.read_as),
            notices,
            values.row_values if isinstance(values, SparseRows) else 0,
            zlib.crc32(ascii(cells.genes).encode()) if cells and cells.expression else None,
            with_centring(table),
            dict(table.aliases),
            list(table.counters),
        )

    def _opened(self, number: int) -> Table:
        table = self._tables[number] = self._open(self.paths[number], self.configs[number])
        if table.stored and number not in self._closable:
            self._closable.append(number)
        if len(self._closable) > FILES_HELD:
            del self._tables[self._closable.popleft()]
        return table

    def choose(self, number: int, columns: tuple[str, ...]) -> None:
        self.configs[number] = replace(self.configs[number], columns=columns)


def join_files(
    paths: Sequence[Path], source: str, config: Config, open_file: Open, comm: Communicator
) -> Table:
    """Every rank calls this."""
    files = _Files(paths, config, open_file)
    matched = _matched_outlines(files, source, comm)
    numbers, outlines = list(matched), list(matched.values())
    paths, found = [paths[i] for i in numbers], [outline.embedding for outline in outlines]
    with comm.collective_errors():
        embedding = joined_embedding(found, paths, insisted=config.dataset is not None)
    first, rows = outlines[0], np.array([outline.rows for outline in outlines], np.int64)
    starts = np.append(0, np.cumsum(rows)).tolist()
    dtype = np.result_type(*{outline.dtype for outline in outlines})
    entries = int(np.dot(rows, [outline.row_values for outline in outlines]))
    # The ranks compare the first rows, and none should load a file for that alone.
    with comm.collective_errors():
        skipped = comm.rank or entries
        top = np.array([] if skipped else files[numbers[0]].values[:FINGERPRINT_ROWS], dtype)
        shared = _shared_genes(files, matched)
    top = comm.broadcast_value(top)

    def parts(start: int, stop: int) -> Iterator[tuple[Table, int, int]]:
        low, high = np.searchsorted(starts, [start, stop - 1], "right").tolist()
        for i in range(low - 1, high):
            yield files[numbers[i]], max(start - starts[i], 0), min(stop, starts[i + 1]) - starts[i]

    def read(start: int, stop: int) -> ndarray:
        if stop <= len(top):
            return top[start:stop].copy()
        blocks = [table.values[low:high] for table, low, high in parts(start, stop)]
        return _stacked(blocks) if entries else np.concatenate(blocks, dtype=dtype)

    def expression(wanted: ndarray) -> Csr:
        blocks = []
        for i, own in enumerate(np.split(wanted, np.searchsorted(wanted, starts[1:-1]))):
            if (
                (len(own) or not len(wanted))
                and (cells := files[numbers[i]].cells)
                and cells.expression
            ):
                blocks.append(cells.expression(own - starts[i]))
        return _stacked(blocks)

    def texts(role: str) -> Texts | None:
        def read(start: int, stop: int) -> ndarray:
            cells = [getattr(table, role)(low, high) for table, low, high in parts(start, stop)]
            return np.concatenate(cells)

        return read if role in first.texts else None

    ids, truth, described = map(texts, _TEXTS)
    shape = starts[-1], len(first.schema.positions)
    values = StoredRows(read, shape, dtype)
    if entries:
        values = SparseRows(read, shape, dtype, row_values=entries // shape[0] + 1)
    table = Table(values, source, first.schema, ids, truth, first.id_name, first.read_as)
    cells = shared and replace(
        shared, expression=expression, umap=None
    )  # each file's UMAP has its own axes
    sources = Sources(tuple(map(source_name, paths)), rows)
    table = replace(table, sources=sources, described=described, cells=cells)
    return replace(table, embedding=embedding, aliases=first.aliases)


def _stacked(blocks: list[Any]) -> Csr:
    from scipy.sparse import csr_array, vstack

    return vstack(list(map(csr_array, blocks)), format="csr")


def _shared_genes(files: _Files, outlines: dict[int, Outline]) -> SingleCellData | None:
    found = {outline.genes for outline in outlines.values()}
    if len(found) > 1:
        log.info("the files differ in their genes, so the report will name no marker genes")
    return files[min(outlines)].cells if len(found) == 1 and None not in found else None


def _matched_outlines(files: _Files, source: str, comm: Communicator) -> dict[int, Outline]:
    """Of the files that have rows, by their numbers."""
    paths = files.paths
    outlines = _divided(files.outline, range(len(paths)), paths, comm)
    with comm.collective_errors():
        if not outlines:
            raise EmptyInput(f"every file of {source} is empty")
        warn_of_empty([path for number, path in enumerate(paths) if number not in outlines])
        first = min(outlines)
        for number, outline in outlines.items():
            _check_alike(outline, paths[number], outlines[first], paths[first])
        if named := files.configs[0].columns:
            _check_named(outlines, paths)
    if not named:
        outlines |= _with_shared_columns(files, outlines, comm)
    notices = list(dict.fromkeys(n for outline in outlines.values() for n in outline.notices))
    for level, text in notices[:NOTICES_SHOWN]:
        log.log(level, "%s", text)
    if more := notices[NOTICES_SHOWN:]:
        log.log(max(more)[0], "the files gave %d more notices", len(more))
    return outlines


def _check_named(outlines: dict[int, Outline], paths: Sequence[Path]) -> None:
    """Each file has found the user's names by itself, so a channel matches whatever its marker."""
    first = min(outlines)
    labels, others = outlines[first].schema.labels, dict[str, Path]()
    for number, outline in outlines.items():
        if len(own := outline.schema.labels) != len(labels):
            raise InputError(
                f"{paths[first]} and {paths[number]} differ: --columns gives them "
                f"{len(labels):,} and {len(own):,} columns"
            )
        others |= {f"{a} or {b}": paths[number] for a, b in zip(labels, own, strict=True) if a != b}
    if others:
        log.warning(
            "the files are matched by channel, though %s has other markers on them than %s: %s",
            *(next(iter(others.values())), paths[first], listing(list(others))),
        )


def _with_shared_columns(
    files: _Files, outlines: dict[int, Outline], comm: Communicator
) -> dict[int, Outline]:
    """Files with other columns than the rest, or in another order, are asked for them by name.
    So a column may be empty in some files, and a counter need not show itself in all.
    """
    paths, counters = files.paths, {name for one in outlines.values() for name in one.counters}
    homes: dict[str, int] = {}  # of each column: the first file that gives it
    for number in sorted(outlines, key=lambda number: -len(outlines[number].schema.positions)):
        new = (n for n in outlines[number].schema.labels if n not in homes and n not in counters)
        homes |= dict.fromkeys(new, number)
    odd = [i for i, outline in outlines.items() if outline.schema.labels != tuple(homes)]
    for number in odd:
        files.choose(number, tuple(homes))

    def again(number: int) -> Outline | None:
        try:
            return files.outline(number)
        except InputError as error:
            own = set(outlines[number].schema.labels)
            if not (lacking := [name for name in homes if name not in own]):
                raise
            name = next((name for name in lacking if repr(name) in str(error)), lacking[0])
            channels = ", by marker or by channel" if outlines[number].aliases else ""
            raise InputError(
                f"{paths[homes[name]]} and {paths[number]} differ: only the first has a numeric "
                f"column {name!r}. Give the shared ones to --columns{channels}"
            ) from None

    return _divided(again, odd, paths, comm)


def _check_alike(outline: Outline, path: Path, first: Outline, first_path: Path) -> None:
    ours, theirs, problem = outline.schema, first.schema, ""
    if bool(ours.names) != bool(theirs.names):
        problem = "only one names its columns"
    elif not ours.names and ours.width != theirs.width:
        problem = f"they have {theirs.width:,} and {ours.width:,} columns"
    elif outline.texts != first.texts:
        problem = "only one has IDs"
    if problem:
        raise InputError(f"{first_path} and {path} differ: {problem}")


def _divided(
    outline: Callable[[int], Outline | None],
    numbers: Sequence[int],
    paths: Sequence[Path],
    comm: Communicator,
) -> dict[int, Outline]:
    """Each file goes to the rank whose share of the bytes holds its middle, and the first to 0.
    Those with no rows are left out.
    """
    with comm.collective_errors():
        sizes = np.array([path.stat().st_size for path in paths])
        ranks = (np.cumsum(sizes) - sizes / 2) * comm.size // (sizes.sum() + 1)
        ranks[0] = 0
        mine = [(i, asdict(one)) for i in numbers if ranks[i] == comm.rank and (one := outline(i))]
    return {i: _from_json(fields) for found in comm.allgather(mine) for i, fields in found}


def _from_json(fields: dict[str, Any]) -> Outline:
    names, positions, width = fields["schema"].values()
    fields["schema"] = Schema(tuple(names), tuple(positions), width)
    fields["notices"] = list(map(tuple, fields["notices"]))
    fields["embedding"] = fields["embedding"] and Embedding(**fields["embedding"])
    return Outline(**fields)
