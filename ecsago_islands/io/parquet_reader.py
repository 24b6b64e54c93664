"""A Parquet file, or a folder of them in the order of their names. It is read by row group."""

import json
import logging
import re
import threading
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy import ndarray

from ..preprocess.columns import Request, assign_roles
from ..preprocess.stored import StoredRows
from ..preprocess.table import Table, Texts
from ..utils.errors import InputError
from ..utils.limits import check_expansion, check_room, check_shape
from ..utils.watch import Watch
from .arrays import FIRST_ROWS

log = logging.getLogger(__name__)

GROUPS_HELD = 2
BATCH_VALUES = 1 << 21
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
_TEXT = (pa.string(), pa.large_string())


def read_parquet(path: Path, request: Request, watch: Watch) -> Table:
    files = _watched_parts(path, watch) if path.is_dir() else [path]
    metadata = {file: pq.read_metadata(file) for file in files}
    schemas = {file: found.schema.to_arrow_schema() for file, found in metadata.items()}
    names = schemas[files[0]].names
    for file, schema in schemas.items():
        if odd := set(schema.names) ^ set(names):
            raise InputError(f"{file} and {files[0]} differ: only one has column {min(odd)!r}")
    groups = [
        (file, number, found.row_group(number).num_rows)
        for file, found in metadata.items()
        for number in range(found.num_row_groups)
    ]
    starts = np.cumsum([0, *(rows for _, _, rows in groups)], dtype=np.int64)
    check_shape((int(starts[-1]), len(names)), path)

    packed = sum(file.stat().st_size for file in files)
    by_name = bool(request.config.columns or (request.fitted and request.fitted.names))

    def types(position: int) -> set[pa.DataType]:
        found = (schema.field(names[position]).type for schema in schemas.values())
        return {t.value_type if pa.types.is_dictionary(t) else t for t in found} - {pa.null()}

    def batches(columns: list[str], rows: int = 1 << 16) -> Iterator[pa.RecordBatch]:
        for file in files:
            options = {"metadata": metadata[file], "buffer_size": 1 << 14, "pre_buffer": False}
            with pq.ParquetFile(file, **options) as source:
                yield from source.iter_batches(rows, columns=columns)

    def whole(name: str) -> Iterator[pa.Array]:
        check_expansion(int(starts[-1]), packed, path)
        return (batch[0] for batch in batches([name]))

    @cache
    def filled_at_top() -> set[str]:
        columns = [name for i, name in enumerate(names) if any(map(_is_numeric, types(i)))]
        tops = islice(batches(columns, FIRST_ROWS), 1)
        return {name for top in tops for name in columns if not _all_null(top[name])}

    def empty(position: int) -> bool:
        name = names[position]
        if not starts[-1] or name in filled_at_top():
            return False
        return all(map(_all_null, whole(name)))

    def numeric(position: int) -> bool:
        kinds = set(map(_is_numeric, types(position)))
        if len(kinds) > 1:
            raise InputError(f"column {names[position]!r} is numeric in only some files of {path}")
        if by_name and kinds and types(position) <= set(_TEXT):  # numbers that were stored as text
            return all(map(_holds_numbers, whole(names[position])))
        return kinds == {True}

    if len(set(names)) < len(names):
        raise InputError(f"{path} has two columns of one name")
    index = _index_columns(schemas[files[0]])
    roles = assign_roles(names, len(names), numeric, request, str(path), empty, index)

    def reader(
        columns: list[str], dtype: type, convert: Callable[[pa.Array], ndarray]
    ) -> Callable[[int, int], ndarray]:
        lock = threading.Lock()
        characters: dict[int, int] = {}  # in the cells of text, by row group

        @lru_cache(GROUPS_HELD)
        def decoded(group: int) -> ndarray:
            file, number, rows = groups[group]
            size = rows * len(columns) * np.dtype(dtype).itemsize
            check_expansion(int(starts[-1]) * len(columns), packed, path)
            check_expansion(rows * len(columns), file.stat().st_size, file)
            check_room(size, file)
            block, done = np.empty((rows, len(columns)), dtype, order="F"), 0
            # Text stays in its dictionary until it has been measured.
            coded, characters[group] = columns if dtype is object else None, 0
            with pq.ParquetFile(file, metadata=metadata[file], read_dictionary=coded) as source:
                step = max(1024, BATCH_VALUES // len(columns))
                for batch in source.iter_batches(step, [number], columns):
                    if coded:
                        characters[group] += _characters(batch[0])
                        check_expansion(sum(characters.values()), packed, path)
                    for place, name in enumerate(columns):
                        block[done : done + len(batch), place] = convert(batch[name])
                    done += len(batch)
            if done != rows:
                raise InputError(f"{file} declares {rows:,} rows in a group that holds {done:,}")
            return block

        def read(start: int, stop: int) -> ndarray:
            first, last = np.searchsorted(starts, [start, stop - 1], "right") - 1
            with lock:
                parts = [
                    decoded(group)[max(start - starts[group], 0) : stop - starts[group]]
                    for group in range(first, last + 1)
                ]
            return np.concatenate(parts)

        return read

    def texts(position: int | None) -> Texts | None:
        if position is None:
            return None
        read = reader([names[position]], object, _texts)
        return lambda start, stop: read(start, stop)[:, 0]

    positions = roles.schema.positions
    dtype = np.float32 if all(types(i) == {pa.float32()} for i in positions) else np.float64
    read = reader([names[i] for i in positions], dtype, _floats)
    values = StoredRows(read, (int(starts[-1]), len(positions)), np.dtype(dtype))
    ids, truth, described = map(texts, (roles.id, roles.truth, roles.described))
    return Table(values, str(path), roles.schema, ids, truth, roles.id_name, described=described)


def _index_columns(schema: pa.Schema) -> list[int]:
    """Where pandas has stored a DataFrame's index."""
    stored = json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", [])
    names = enumerate(schema.names)
    return [i for i, name in names if name in stored or _PANDAS_INDEX.fullmatch(name)]


def _is_numeric(kind: pa.DataType) -> bool:
    return any(test(kind) for test in _NUMERIC)


def _all_null(cells: pa.Array) -> bool:
    return pc.all(cells.is_null(nan_is_null=True), min_count=0).as_py()


def _holds_numbers(cells: pa.Array) -> bool:
    try:
        _floats(cells)
    except pa.ArrowInvalid:
        return False
    return True


def _characters(cells: pa.Array) -> int:
    if not pa.types.is_dictionary(cells.type):
        return 0
    lengths = pc.binary_length(cells.dictionary.cast(pa.large_string()))
    return pc.sum(lengths.take(cells.indices), min_count=0).as_py()


def _watched_parts(folder: Path, watch: Watch) -> list[Path]:
    parts, others = _listing(folder)
    if not parts:
        raise InputError(f"{folder} is a folder with no Parquet files in it")
    if others:
        log.info("left out %d files that are not Parquet, such as %s", len(others), others[0])
    for part in parts:
        watch.add(part)
    watch.add(folder, lambda: _listing(folder)[0] == parts)
    return parts


def _listing(folder: Path) -> tuple[list[Path], list[Path]]:
    """The Parquet files, and the others. Numbers in names count as such: part 10 follows part 9."""

    def visible(file: Path) -> bool:
        return not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)

    def order(file: Path) -> list[object]:
        return [int(x) if i % 2 else x for i, x in enumerate(re.split("([0-9]+)", str(file)))]

    files = [file for file in folder.rglob("*") if file.is_file() and visible(file)]
    parts = sorted(filter(is_parquet, files), key=order)
    return parts, sorted(set(files) - set(parts))


def is_parquet(file: Path) -> bool:
    with file.open("rb") as source:
        return source.read(4) == b"PAR1" or file.suffix.lower() in (".parquet", ".pq")


def _floats(cells: pa.Array) -> ndarray:
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    floats = cells if pa.types.is_floating(cells.type) else cells.cast(pa.float64(), safe=False)
    return floats.to_numpy(zero_copy_only=False)


def _texts(cells: pa.Array) -> ndarray:
    return cells.cast(pa.string()).fill_null("").to_numpy(zero_copy_only=False)
