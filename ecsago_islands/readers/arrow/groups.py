"""The row groups of Parquet or Arrow files, end to end. Each is decoded when it is asked for."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from ...utils.errors import InputError
from ...utils.limits import check_expansion, check_room
from ..table.record import Texts
from ..table.stored import StoredRows
from .cells import floats, spread, texts
from .parts import Part

GROUPS_HELD = 2
BATCH_VALUES = 1 << 21
BATCH_ELEMENTS = 1 << 18  # of vectors. Arrow decodes two levels for each, best within the cache
SCAN_ROWS = 1 << 16

Keys = Mapping[str, str | None]  # columns that a file's path gives one value


class RowGroups:
    def __init__(self, parts: Mapping[Path, Part], keys: Mapping[Path, Keys], source: str) -> None:
        self._source, self._packed = source, sum(file.stat().st_size for file in parts)
        self._parts = parts
        self._keys = {
            file: {name: text for name, text in keys[file].items() if name not in part.schema.names}
            for file, part in parts.items()
        }
        self._groups = [  # file, number, first row in it, rows
            (file, number, first, rows)
            for file, part in parts.items()
            for number, (first, rows) in enumerate(
                zip(accumulate(part.group_rows, initial=0), part.group_rows, strict=False)
            )
            if rows
        ]
        self._starts = np.cumsum([0, *(group[-1] for group in self._groups)], dtype=np.int64)
        self.rows = int(self._starts[-1])

    def scan(self, columns: Sequence[str], step: int = SCAN_ROWS) -> Iterator[dict[str, pa.Array]]:
        """From the top, unpacking little more than is taken."""
        for group in range(len(self._groups)):
            yield from self._batches(group, columns, step, buffer_size=1 << 14, pre_buffer=False)

    def whole(self, name: str, step: int = SCAN_ROWS) -> Iterator[pa.Array]:
        elements = sum(part.elements(name) for part in self._parts.values())
        check_expansion(max(self.rows, elements), self._packed, self._source)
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
                        spread(cells, part, first + done, name, file)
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
            return pa.chunked_array(list(map(texts, chunks)), pa.string()).fill_null("").to_numpy()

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
        self, group: int, columns: Sequence[str], step: int, **hints: Any
    ) -> Iterator[dict[str, pa.Array]]:
        file, number, _, rows = self._groups[group]
        keys = {name: text for name, text in self._keys[file].items() if name in columns}
        stored, done = [name for name in columns if name not in keys], 0
        for batch in self._parts[file].batches(number, stored, step, hints if stored else {}):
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


def _characters(cells: pa.Array) -> int:
    if not pa.types.is_dictionary(cells.type):
        return 0
    sizes = pc.binary_length(texts(cells.dictionary))
    return pc.sum(sizes.take(cells.indices), min_count=0).as_py()
