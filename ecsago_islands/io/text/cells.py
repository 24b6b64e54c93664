"""Splits text into cells with Arrow: row by row for a look at a few lines, or into columns."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from ...utils.errors import InputError
from ...utils.limits import check_shape
from .source import Chunk

SPACES = " "  # as a delimiter, any run of spaces and tabs
THREAD_BYTES = 1 << 20  # the least that one of Arrow's threads parses
_SENTINEL = "0"  # fills one more row, which a quote that is never closed would swallow

Columns = dict[int, pa.Array]  # by position


@dataclass(frozen=True)
class Row:
    line: int
    end: int  # the line after its last
    text: str
    width: int
    cells: tuple[str, ...] = ()


def find_rows(chunk: Chunk, delimiter: str) -> list[Row]:
    """Where each row is and how wide, without its cells. Blank lines make no rows."""
    # Arrow reports the rows that lack the expected width, and each row lacks one of two widths.
    found: dict[int, arrow_csv.InvalidRow] = {}

    def note(row: arrow_csv.InvalidRow) -> str:
        found[row.number] = row
        return "skip"

    text = _without_padding(chunk.text, delimiter)
    for width in (1, 2):
        _parse(text, delimiter, width, {0: pa.string()}, on_ragged=note, keep_blank=True)
    rows, extra_lines = [], 0
    for number, row in sorted(found.items()):
        line = chunk.line + number - 1 + extra_lines
        extra_lines += row.text.count("\n")
        rows.append(Row(line, chunk.line + number + extra_lines, row.text, row.actual_columns))
    return rows


def split_rows(chunk: Chunk, delimiter: str) -> list[Row]:
    """The rows with their cells, whatever their widths."""
    by_width, rows = sorted(find_rows(chunk, delimiter), key=lambda row: row.width), []
    for width, group in groupby(by_width, lambda row: row.width):
        check_shape((1, width), chunk.path)
        alike = list(group)
        table = _parse("\n".join(row.text for row in alike), delimiter, width, _as_text(width))
        cells = zip(*(column.to_pylist() for column in table.columns), strict=True)
        rows += [replace(row, cells=found) for row, found in zip(alike, cells, strict=False)]
    return sorted(rows, key=lambda row: row.line)


def text_columns(chunk: Chunk, delimiter: str, width: int) -> Columns:
    """Every column, as text. Comments and short rows of empty cells are skipped."""

    def skip_filler(row: arrow_csv.InvalidRow) -> str:
        return "skip" if _is_filler(row.text, delimiter) else "error"

    if columns := typed_columns(chunk, delimiter, width, _as_text(width), ".", skip_filler):
        return columns
    rows = find_rows(chunk, delimiter)
    for row in rows:
        if row.width != width and not _is_filler(row.text, delimiter):
            raise InputError(
                f"{chunk.path} is ragged or cut short: line {row.line} has {row.width} cells, "
                f"not {width}, with {delimiter!r} between them. Mend it, or set --delimiter"
            )
    raise InputError(f"{chunk.path} has a quote that is never closed, on line {rows[-1].line}")


def typed_columns(
    chunk: Chunk,
    delimiter: str,
    width: int,
    types: Mapping[int, pa.DataType],
    decimal: str,
    on_ragged: Callable[[arrow_csv.InvalidRow], str] | None = None,
) -> Columns | None:
    """The columns in `types`, or None if a cell or a row does not fit."""
    text = _without_padding(chunk.text, delimiter)
    text += "\n" * bool(text and not text.endswith("\n")) + delimiter.join([_SENTINEL] * width)
    keep_blank = width == 1  # there, a blank line is a missing value
    threads = on_ragged is None  # a thread that Arrow has given up on must not call Python
    try:
        table = _parse(text, delimiter, width, types, decimal, on_ragged, keep_blank, threads)
    except pa.ArrowInvalid:
        return None
    if not table.num_rows or table[-1][-1].as_py() not in (_SENTINEL, 0):
        return None
    return {i: column.combine_chunks()[:-1] for i, column in zip(types, table.columns, strict=True)}


def line_of(chunk: Chunk, delimiter: str, width: int, row: int, rows: int) -> int:
    """The line on which one of a chunk's `rows` starts."""
    if chunk.text.count("\n", 0, -1) + 1 == rows:
        return chunk.line + row
    lines = {found.line for found in find_rows(chunk, delimiter) if found.width == width}
    if width == 1:
        lines |= {i for i, text in enumerate(chunk.text.split("\n"), chunk.line) if not text}
    return sorted(lines)[row]


def is_comment(line: str) -> bool:
    """An ID such as #12, or a spreadsheet's #DIV/0!, is not a comment."""
    return bool(re.match(r"\s*#+(\s|$)", line))


def _is_filler(line: str, delimiter: str) -> bool:
    return not line.strip(delimiter + ' "\t\x0c\x1a') or is_comment(line)


def _as_text(width: int) -> dict[int, pa.DataType]:
    return dict.fromkeys(range(width), pa.string())


def _parse(
    text: str,
    delimiter: str,
    width: int,
    types: Mapping[int, pa.DataType],
    decimal: str = ".",
    on_ragged: Callable[[arrow_csv.InvalidRow], str] | None = None,
    keep_blank: bool = False,
    threads: bool = False,
) -> pa.Table:
    data = text.encode() or b"\n"
    named = {str(position): kind for position, kind in types.items()}
    return arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(
            column_names=list(map(str, range(width))),
            block_size=max(THREAD_BYTES, 4096 * width) if threads else len(data) + 1,
            use_threads=threads,
        ),
        arrow_csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values='"' in text,
            ignore_empty_lines=not keep_blank,
            invalid_row_handler=on_ragged,
        ),
        arrow_csv.ConvertOptions(
            column_types=named, include_columns=list(named), decimal_point=decimal
        ),
    )


def _without_padding(text: str, delimiter: str) -> str:
    """Drop the spaces between cells that Arrow would misread. Quoted cells stay as they are."""
    if delimiter == SPACES:
        # A space goes before each tab, so that every gap starts with the one character to keep.
        gaps = r'(?m)(\B"[^"]*")|^[ \t]+|[ \t]+$|( )[ \t]+'
        return _replaced(text.replace("\t", " \t"), gaps, r"\1\2").replace(" \t", "\t")
    if '"' in text and f'{delimiter} "' in text:
        return _replaced(text, f'(?m)(?:^|({re.escape(delimiter)}) ?)((?:"[^"]*")+)', r"\1\2")
    return text


def _replaced(text: str, pattern: str, replacement: str) -> str:
    return pc.replace_substring_regex(pa.scalar(text), pattern, replacement).as_py()
