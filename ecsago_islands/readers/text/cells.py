"""Splits text into cells with Arrow: into rows for a look at a few lines, or into columns."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from ...utils.errors import InputError
from ...utils.limits import check_shape
from .chunks import Chunk, count_line_ends
from .numbers import is_number, is_word

SPACES = " "  # as a delimiter, any run of spaces and tabs
THREAD_BYTES = 1 << 20  # the least that one of Arrow's threads parses
_SENTINEL = "0"  # fills one more row, which a quote that is never closed would swallow


@dataclass(frozen=True)
class Row:
    line: int
    end: int  # the line after its last
    text: str
    width: int
    cells: tuple[str, ...] = ()
    judged: tuple[str, ...] = ()  # its cells in the numeric columns, once those are known

    @cached_property
    def words(self) -> list[str]:
        return list(filter(is_word, self.judged))

    @cached_property
    def numbers(self) -> list[str]:
        return list(filter(is_number, self.judged))


def split_columns(chunk: Chunk, delimiter: str, width: int, floats: set[int]) -> list[pa.Array]:
    """The columns as text, or those in `floats` as numbers if the whole chunk is plain.

    Comments, and rows of empty cells that lack the width, are skipped.
    """

    def is_filler(row: Row | arrow_csv.InvalidRow) -> bool:
        return not row.text.strip(delimiter + ' "\t\x0c\x1a') or is_comment(row.text)

    text = _without_padding(chunk.text, delimiter)
    line_end = "" if not text or text.endswith(("\n", "\r")) else "\n"
    text += line_end + delimiter.join([_SENTINEL] * width) + "\n"
    keep_blank = _blank_lines_are_rows(chunk, width)
    # The quick way comes first, and fails on any word or odd row.
    for skip, numeric in ((None, floats), (is_filler, set())):
        with suppress(pa.ArrowInvalid):
            table = _parse(text, delimiter, width, skip, keep_blank, numeric).combine_chunks()
            if table.num_rows and table[-1][-1].as_py() in (_SENTINEL, 0):
                return [column.chunk(0)[:-1] for column in table.columns]
    for row in find_rows(chunk, delimiter):
        if row.width != width and not is_filler(row):
            raise InputError(
                f"{chunk.path} is ragged or cut short: line {row.line} has {row.width} cells, "
                f"not {width}, with {delimiter!r} between them. Mend it, or set --delimiter"
            )
    raise InputError(f"{chunk.path} has a quote that is never closed, on line {row.line}")


def find_rows(chunk: Chunk, delimiter: str) -> list[Row]:
    """Where each row is and how wide. A blank line is a row of one cell."""
    # Asked for one column, Arrow returns the rows of one cell and reports all the others.
    wider: dict[int, arrow_csv.InvalidRow] = {}

    def note(row: arrow_csv.InvalidRow) -> bool:
        wider[row.number] = row
        return True

    text = _without_padding(chunk.text, delimiter)
    single = _parse(text, delimiter, 1, note, keep_blank=True)[0].to_pylist()
    rows, line, cells = [], chunk.line, iter(single)
    for number in range(1, len(single) + len(wider) + 1):
        found = wider.get(number)
        text, width = (found.text, found.actual_columns) if found else (next(cells), 1)
        rows.append(Row(line, line + 1 + count_line_ends(text), text, width))
        line = rows[-1].end
    return rows


def split_rows(chunk: Chunk, delimiter: str) -> list[Row]:
    """The rows that are not empty, with their cells, whatever their widths."""
    by_width, rows = sorted(find_rows(chunk, delimiter), key=lambda row: row.width), []
    for width, group in groupby(by_width, lambda row: row.width):
        check_shape((1, width), chunk.path)
        alike = list(group)
        columns = [[row.text for row in alike]]
        if width > 1:
            columns = list(_parse("\n".join(columns[0]), delimiter, width).to_pydict().values())
        rows += [
            replace(row, cells=tuple(cells)) for row, *cells in zip(alike, *columns, strict=True)
        ]
    return sorted((row for row in rows if "".join(row.cells).strip()), key=lambda row: row.line)


def line_of(chunk: Chunk, delimiter: str, width: int, row: int, rows: int) -> int:
    """The line on which one of a chunk's `rows` starts."""
    if count_line_ends(chunk.text.removesuffix("\n").removesuffix("\r")) + 1 == rows:
        return chunk.line + row
    keep_blank, found = _blank_lines_are_rows(chunk, width), find_rows(chunk, delimiter)
    return [r.line for r in found if r.width == width and (r.text or keep_blank)][row]


def is_comment(line: str) -> bool:
    """An ID such as #12, or a spreadsheet's #DIV/0!, is not a comment."""
    return bool(re.match(r"\s*#+(\s|$)", line))


def _blank_lines_are_rows(chunk: Chunk, width: int) -> bool:
    """In one column they are missing values, unless Windows has doubled every line end."""
    return width == 1 and "\r\r\n" not in chunk.text


def _parse(
    text: str,
    delimiter: str,
    width: int,
    skip: Callable[[arrow_csv.InvalidRow], bool] | None = None,
    keep_blank: bool = False,
    floats: Collection[int] = (),
) -> pa.Table:
    """A row of another width is an error, unless `skip` lets it pass."""
    data = text.encode() or b"\n"
    types = {str(i): pa.float64() if i in floats else pa.string() for i in range(width)}
    threads = bool(floats)  # never with `skip`: a thread left behind must not call Python
    block = max(THREAD_BYTES, 4096 * width) if threads else len(data) + 1
    return arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(column_names=list(types), block_size=block, use_threads=threads),
        arrow_csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values='"' in text,
            ignore_empty_lines=not keep_blank,
            invalid_row_handler=(lambda row: "skip" if skip(row) else "error") if skip else None,
        ),
        arrow_csv.ConvertOptions(column_types=types),
    )


def _without_padding(text: str, delimiter: str) -> str:
    """Drop the spaces between cells that Arrow would misread. Quoted cells stay as they are."""
    if delimiter == SPACES:
        # A space goes before each tab, so that every gap starts with the one character to keep.
        gaps = r'(\B"[^"]*")|(^|[\r\n])[ \t]+|[ \t]+$|[ \t]+([\r\n])[ \t]*|( )[ \t]+'
        return _replaced(text.replace("\t", " \t"), gaps, r"\1\2\3\4").replace(" \t", "\t")
    if '"' in text and f'{delimiter} "' in text:
        quoted = f'(^|[\r\n]|{re.escape(delimiter)}) ?((?:"[^"]*")+)'
        return _replaced(text, quoted, r"\1\2")
    return text


def _replaced(text: str, pattern: str, replacement: str) -> str:
    return pc.replace_substring_regex(pa.scalar(text), pattern, replacement).as_py()
