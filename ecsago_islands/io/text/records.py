"""Splits text into cells: with Python for a look at a few lines, and with Arrow for the rest."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...preprocess.columns import Roles
from ...utils.errors import InputError
from ...utils.limits import MOST_LINE
from .numbers import NULLS
from .source import Chunk

SPACES = " "  # as a delimiter, any run of spaces and tabs
BLOCK_BYTES = 1 << 20
_END = "-7e-77"  # fills one more row, which a quote that is never closed would swallow
_SQUEEZING = (("\t", " "), ('("[^"\n]*")|( ) +', r"\1\2"), ("(?m)^ | $", ""))

Cells = dict[int, pa.Array]  # by column


@dataclass(frozen=True)
class Record:
    line: int
    end: int  # the line after its last
    cells: list[str]


def records(chunk: Chunk, delimiter: str) -> Iterator[Record]:
    """Blank lines make none."""
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MOST_LINE))
    reader = csv.reader(io.StringIO(_normal(chunk.text, delimiter)), delimiter=delimiter)
    line = chunk.line
    for cells in reader:
        end = chunk.line + reader.line_num
        if cells:
            yield Record(line, end, cells)
        line = end


def line_of(chunk: Chunk, delimiter: str, width: int, row: int) -> int:
    """Where a row of `split` starts."""
    rows = (record for record in records(chunk, delimiter) if len(record.cells) == width)
    return next(islice(rows, row, None)).line


def split(chunk: Chunk, delimiter: str, width: int, path: Path) -> Cells:
    """Each column's cells as text. A blank line or a comment is no row."""
    cells = _parsed(chunk, delimiter, width, dict.fromkeys(range(width), pa.string()), ".", None)
    if cells is None:
        raise _ragged(chunk, delimiter, width, path)
    return cells


def split_plain(
    chunk: Chunk, delimiter: str, width: int, roles: Roles, decimal: str
) -> Cells | None:
    """The quick way: only the columns in use, with floats for numbers. None unless all is plain."""
    types = {position: pa.string() for position in (roles.id, roles.truth) if position is not None}
    types = dict.fromkeys(roles.schema.positions, pa.float64()) | types
    return _parsed(chunk, delimiter, width, types, decimal, max(BLOCK_BYTES, 4096 * width))


def _parsed(
    chunk: Chunk,
    delimiter: str,
    width: int,
    types: dict[int, pa.DataType],
    decimal: str,
    block: int | None,
) -> Cells | None:
    """Threads share the chunk by blocks of the given bytes."""
    data = f"{_normal(chunk.text, delimiter)}\n{delimiter.join([_END] * width)}\n".encode()
    named = {str(position): kind for position, kind in types.items()}

    def irregular(row: pyarrow.csv.InvalidRow) -> str:
        return "skip" if _is_filler(row.text, delimiter) else "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(width))),
                block_size=block or len(data),
                use_threads=bool(block),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=b'"' in data,
                # A thread that Arrow has given up on must not call Python.
                invalid_row_handler=None if block else irregular,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=named, include_columns=list(named), decimal_point=decimal
            ),
        )
    except pa.ArrowInvalid:
        return None
    if not table.num_rows or str(table[-1][-1].as_py()) != _END:
        return None
    return {i: column.combine_chunks()[:-1] for i, column in zip(types, table.columns, strict=True)}


def without_nulls(cells: pa.Array) -> pa.Array:
    """The usual spellings of a missing value, as nulls."""
    return pc.if_else(pc.is_in(cells, pa.array(NULLS)), None, cells)


def is_comment(line: str) -> bool:
    """An ID such as #12, or a spreadsheet's #DIV/0!, starts none."""
    return bool(re.match(r"\s*#+(\s|$)", line))


def _is_filler(line: str, delimiter: str) -> bool:
    return not line.strip(delimiter + " \t\x0c\x1a") or is_comment(line)


def _ragged(chunk: Chunk, delimiter: str, width: int, path: Path) -> InputError:
    line = chunk.line
    for record in records(chunk, delimiter):
        line = record.line
        if len(record.cells) != width and not _is_filler(delimiter.join(record.cells), delimiter):
            return InputError(
                f"{path} is ragged or cut short: line {line} has {len(record.cells)} cells, "
                f"not {width}, with {delimiter!r} between them. Mend it, or set --delimiter"
            )
    return InputError(f"{path} has a quote that is never closed, on line {line}")


def _normal(text: str, delimiter: str) -> str:
    if delimiter != SPACES:
        return text.replace(f'{delimiter} "', f'{delimiter}"') if '"' in text else text
    whole = pa.scalar(text)
    for pattern, replacement in _SQUEEZING:
        whole = pc.replace_substring_regex(whole, pattern, replacement)
    return whole.as_py()
