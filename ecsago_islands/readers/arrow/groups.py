"""The row groups of Parquet files, end to end. Each is decoded when its rows are asked for."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy import ndarray

from ...preprocess.stored import StoredRows
from ...preprocess.table import Texts
from ...preprocess.vectors import check_lengths
from ...utils.errors import InputError
from ...utils.limits import check_expansion, check_room

GROUPS_HELD = 2
BATCH_VALUES = 1 << 21
BATCH_ELEMENTS = 1 << 18  # of vectors. Arrow decodes two levels for each, best within the cache
SCAN_ROWS = 1 << 16

Keys = Mapping[str, str | None]  # columns that a file's path gives one value


class RowGroups:
    def __init__(self, files: Mapping[Path, Keys], source: str) -> None:
        self._source, self._packed = source, sum(file.stat().st_size for file in files)
        self.metadata = {file: _metadata(file) for file in files}
        self.schemas = {f: found.schema.to_arrow_schema() for f, found in self.metadata.items()}
        self._keys = {
            file: {name: text for name, text in keys.items() if name not in schema.names}
            for (file, keys), schema in zip(files.items(), self.schemas.values(), strict=True)
        }
        self._groups: list[tuple[Path, int, int, int]] = []  # file, number, first row in it, rows
        self.file_rows = np.zeros(len(files), np.int64)
        for place, (file, found) in enumerate(self.metadata.items()):
            for number in range(found.num_row_groups):
                rows = found.row_group(number).num_rows
                self._groups.append((file, number, int(self.file_rows[place]), rows))
                self.file_rows[place] += rows
        self._starts = np.cumsum([0, *(group[-1] for group in self._groups)], dtype=np.int64)
        self.rows = int(self._starts[-1])

    def scan(self, columns: Sequence[str], step: int = SCAN_ROWS) -> Iterator[dict[str, pa.Array]]:
        """From the top, unpacking little more than is taken."""
        for group in range(len(self._groups)):
            yield from self._batches(group, columns, step, buffer_size=1 << 14, pre_buffer=False)

    def whole(self, name: str, step: int = SCAN_ROWS) -> Iterator[pa.Array]:
        check_expansion(max(self.rows, self._elements(name)), self._packed, self._source)
        return (batch[name] for batch in self.scan([name], step))

    def numbers(self, columns: Mapping[str, int | None], dtype: type) -> StoredRows:
        """`columns` gives the length of each one that holds vectors."""
        ends = np.cumsum([length or 1 for length in columns.values()]).tolist()
        width, vectors = ends[-1], any(columns.values())
        step = max(1, BATCH_ELEMENTS // width) if vectors else max(1024, BATCH_VALUES // width)

        def decode(group: int) -> ndarray:
            file, _, first, rows = self._groups[group]
            self._check(group, width, np.dtype(dtype).itemsize)
            block, done = np.empty((rows, width), dtype, order="C" if vectors else "F"), 0
            for batch in self._batches(group, list(columns), step):
                for end, (name, length) in zip(ends, columns.items(), strict=True):
                    cells = batch[name]
                    part = block[done : done + len(cells), end - (length or 1) : end]
                    if length:
                        _spread(cells, part, first + done, name, file)
                    else:
                        part[:, 0] = floats(cells)
                done += len(cells)
            return block

        parts = self._reader(decode)
        return StoredRows(
            lambda *ends: np.concatenate(parts(*ends)), (self.rows, width), np.dtype(dtype)
        )

    def texts(self, name: str) -> Texts:
        """Only the rows that are asked for become Python's strings."""
        characters: dict[int, int] = {}  # by row group

        def decode(group: int) -> pa.ChunkedArray:
            self._check(group, 1, np.dtype(object).itemsize)
            chunks, characters[group] = [], 0
            # Text stays in its dictionary, where it can be measured before it takes room.
            for batch in self._batches(group, [name], BATCH_VALUES, read_dictionary=[name]):
                chunks.append(batch[name])
                characters[group] += _characters(batch[name])
                check_expansion(sum(characters.values()), self._packed, self._source)
            return pa.chunked_array(chunks or [pa.nulls(0)])

        def read(start: int, stop: int) -> ndarray:
            chunks = (chunk for part in parts(start, stop) for chunk in part.chunks)
            texts = pa.chunked_array([c.cast(pa.string()) for c in chunks], pa.string())
            return texts.fill_null("").to_numpy()

        parts = self._reader(decode)
        return read

    def _reader(self, decode: Callable[[int], Any]) -> Callable[[int, int], list[Any]]:
        """Gives a stretch of rows, as a slice of each group that it touches."""
        decoded, lock, starts = lru_cache(GROUPS_HELD)(decode), threading.Lock(), self._starts

        def parts(start: int, stop: int) -> list[Any]:
            first, last = np.searchsorted(starts, [start, stop - 1], "right") - 1
            with lock:
                return [
                    decoded(group)[max(start - starts[group], 0) : stop - starts[group]]
                    for group in range(first, last + 1)
                ]

        return parts

    def _batches(
        self, group: int, columns: Sequence[str], step: int, **options: Any
    ) -> Iterator[dict[str, pa.Array]]:
        file, number, _, rows = self._groups[group]
        keys = {name: text for name, text in self._keys[file].items() if name in columns}
        stored, done = [name for name in columns if name not in keys], 0
        options = options if stored else {}
        with pq.ParquetFile(file, metadata=self.metadata[file], **options) as source:
            for batch in source.iter_batches(step, [number], stored):
                count, done = len(batch), done + len(batch)
                given = {n: pa.repeat(pa.scalar(t, pa.string()), count) for n, t in keys.items()}
                yield given | {name: batch[name] for name in stored}
        if done != rows:
            raise InputError(f"{file} declares {rows:,} rows in a group that holds {done:,}")

    def _check(self, group: int, width: int, itemsize: int) -> None:
        file, _, _, rows = self._groups[group]
        check_expansion(self.rows * width, self._packed, self._source)
        check_expansion(rows * width, file.stat().st_size, file)
        check_room(rows * width * itemsize, file)

    def _elements(self, name: str) -> int:
        """How many the files declare in all the lists of a column."""
        return sum(
            found.row_group(number).column(leaf).num_values
            for file, found in self.metadata.items()
            if name in self.schemas[file].names
            if pa.types.is_nested(plain_type(self.schemas[file].field(name).type))
            for leaf in range(found.num_columns)
            if found.schema.column(leaf).path.startswith(f"{name}.")
            for number in range(found.num_row_groups)
        )


def _metadata(file: Path) -> pq.FileMetaData:
    try:
        return pq.read_metadata(file)
    except (pa.ArrowInvalid, OSError) as error:
        raise ValueError(f"{file}: {error}") from None


def plain_type(kind: pa.DataType) -> pa.DataType:
    """What a dictionary or a tensor is made of."""
    if isinstance(kind, pa.FixedShapeTensorType):
        return kind.storage_type
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def floats(cells: pa.Array) -> ndarray:
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    found = cells if pa.types.is_floating(cells.type) else cells.cast(pa.float64(), safe=False)
    return found.to_numpy(zero_copy_only=False)


def lengths(cells: pa.Array, null: int) -> ndarray:
    if cells.null_count == len(cells):
        return np.full(len(cells), null)
    return pc.list_value_length(getattr(cells, "storage", cells)).fill_null(null).to_numpy()


def _spread(cells: pa.Array, out: ndarray, first: int, name: str, file: Path) -> None:
    """Write each vector's elements into a row of `out`, and NaN for a null."""
    length = out.shape[1]
    check_lengths(lengths(cells, length), length, first, name, file)
    filled: Any = slice(None)
    if cells.null_count:
        out[:], filled = np.nan, cells.is_valid().to_numpy(zero_copy_only=False)
    if cells.null_count < len(cells):
        out[filled] = floats(getattr(cells, "storage", cells).flatten()).reshape(-1, length)


def _characters(cells: pa.Array) -> int:
    if not pa.types.is_dictionary(cells.type):
        return 0
    sizes = pc.binary_length(cells.dictionary.cast(pa.large_string()))
    return pc.sum(sizes.take(cells.indices), min_count=0).as_py()
