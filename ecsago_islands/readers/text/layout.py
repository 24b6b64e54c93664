"""Finds where a table starts in its file, and its header."""

import logging
import re
from dataclasses import dataclass, replace
from itertools import compress, islice, pairwise
from pathlib import Path

from ...config import Config
from ...utils.errors import EmptyInput, InputError
from .cells import Row, is_comment, split_rows
from .chunks import Chunk
from .delimiter import JUDGED_ROWS, find_delimiter, has_numbers, usual_width
from .numbers import is_number, is_word

log = logging.getLogger(__name__)

HEAD_LINES, HEAD_CHARACTERS, LEAST_LINES = 200, 1 << 16, 8  # how much of the top is looked at
FIRST_YEAR = 1900


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int
    names: list[str]  # empty if there is no header
    line: int  # where the rows start


def find_layout(chunk: Chunk, config: Config) -> Layout:
    head, path = _head(chunk.from_line((config.skip_rows or 0) + 1)), chunk.path
    delimiter = find_delimiter(head, config)
    if not (rows := split_rows(head, delimiter)):
        raise EmptyInput(f"{path} is empty")
    width = usual_width(rows)
    rows = _judged(rows, width)
    start = _start(rows, width, config, path) if config.skip_rows is None else 0
    first, *body = rows[start:]
    if start:
        log.info("skipped the title above line %d of %s", first.line, path)

    if config.header == "yes" or (config.header == "auto" and _is_header(first, body, path)):
        names = _names(first, body, width, path) if body else list(first.cells)
        if body and body[0].width == width and _is_units(body[0]):
            log.info("skipped line %d of %s, as it gives units", body[0].line, path)
            return Layout(delimiter, width, names, body[0].end)
        return Layout(delimiter, width, names, first.end)
    if start and not is_comment(rows[start - 1].cells[0]):
        _check_title(rows[start - 1], rows[start:], width, path)
        return Layout(delimiter, width, [], first.line)
    # With no title for them to set apart, empty rows at the top are rows too.
    return Layout(delimiter, width, [], rows[start - 1].end if start else head.line)


def _head(chunk: Chunk) -> Chunk:
    """The top of a chunk. Lines with no letter or digit do not count towards its size."""
    end = 0
    for count, line in enumerate(islice(re.finditer(r"\w[^\r\n]*", chunk.text), HEAD_LINES)):
        if end > HEAD_CHARACTERS and count >= LEAST_LINES:
            break
        end = line.end()
    return replace(chunk, text=chunk.text[: end or HEAD_CHARACTERS])


def _judged(rows: list[Row], width: int) -> list[Row]:
    """The rows with their cells in the numeric columns, which the last rows show."""
    last = [row.cells for row in rows[1:] if row.width == width and has_numbers(row)][-JUDGED_ROWS:]
    numeric = [
        sum(map(is_number, cells)) > sum(map(is_word, cells)) for cells in zip(*last, strict=True)
    ]
    return [replace(row, judged=tuple(compress(_as_header(row, width), numeric))) for row in rows]


def _as_header(row: Row, width: int) -> list[str]:
    """NumPy starts a header with "# ", and R gives its column of row names no cell in it."""
    if row.cells[0].strip() == "#" and row.width == width + 1:
        return list(row.cells[1:])
    cells = [row.cells[0].removeprefix("# "), *row.cells[1:]]
    return ["", *cells] if row.width == width - 1 else cells


def _start(rows: list[Row], width: int, config: Config, path: Path) -> int:
    """The index of the header, or of the first row if there is no header."""

    def is_data(row: Row) -> bool:
        full = row.width == width and _filled(row) > min(2, width / 2)
        return full and len(row.numbers) > len(row.words) and not is_comment(row.cells[0])

    def distinct_names(row: Row) -> int:
        cells = _as_header(row, width)
        lone_title = width > 1 and _filled(row) == 1 and (row.cells[0] or not row.cells[-1])
        fits = len(cells) >= width and not any(cells[width:]) and not lone_title
        remark = is_comment(row.cells[0]) and row is not above[-1]
        return len(set(filter(is_word, cells))) if fits and not remark else 0

    start = next((i for i, row in enumerate(rows) if is_data(row)), 0)
    while start and rows[start - 1].width == width and _is_sparse(rows[start - 1], rows[start]):
        start -= 1
    above = rows[:start]
    counts = list(map(distinct_names, above))
    if not any(counts) or config.header == "no":
        return start
    *others, header = (row for row, n in zip(above, counts, strict=True) if n == max(counts))
    if others and others[-1].end == header.line and width > 1:
        raise InputError(
            f"line {others[-1].line} or line {header.line} of {path} could be its header "
            f"({_shown(header)}); give the lines above the header as --skip-rows"
        )
    return rows.index(header)


def _is_sparse(row: Row, below: Row) -> bool:
    """Whether it is a row with missing values. Unlike a title, it has an ID like the next one."""
    text, id_ = row.cells[0], below.cells[0]
    if row.words or not is_word(text):
        return not row.words
    if is_comment(text) or len(text.split()) > max(1, len(id_.split())):
        return False
    return bool(re.search(r"\d", text)) or (row.end == below.line and not re.search(r"\d", id_))


def _check_title(title: Row, body: list[Row], width: int, path: Path) -> None:
    """A line above a table with no header must not be a broken row, or a broken header."""
    split_decimals = width == 2 and all(row.cells[-1].isdigit() for row in body)
    if _filled(title) > 1 or is_number(title.cells[0]) or split_decimals:
        remedy = "--decimal , if commas are decimal marks, or " if split_decimals else ""
        raise InputError(
            f"line {title.line} of {path} ({_shown(title)}) does not fit the {width} columns "
            f"below it. Mend it, or give {remedy}--skip-rows {body[0].line - 1} if it is a title"
        )


def _is_header(first: Row, body: list[Row], path: Path) -> bool:
    words, numbers, below = first.words, first.numbers, [row.numbers for row in body[:JUDGED_ROWS]]
    if not any(row.numbers for row in body):
        return not has_numbers(first) and any(map(is_word, first.cells))
    if len(words) > len(numbers) or is_comment(first.cells[0]):
        return True

    # Names may be numbers: pandas counts unnamed columns from 0, and tables of years are common.
    step, rows_count_too = _even_step(numbers), any(map(_even_step, below))
    rows_are_whole = all(cell.strip().isdigit() for cells in below for cell in cells)
    counts = step == 1 and (numbers[0] == "0" or int(numbers[0]) >= FIRST_YEAR)
    stands_out = not rows_are_whole or (len(numbers) > 3 and not rows_count_too)
    if (counts and stands_out) or first.cells == ("", "0"):  # the last, from a pandas Series
        log.info("taking line %d of %s (%s) as its header", first.line, path, _shown(first))
        return True
    if words or ((counts or (step and len(numbers) > 2)) and not rows_count_too):
        cause = f"has {words[0]!r} among numbers" if words else f"counts up ({_shown(first)})"
        raise InputError(
            f"line {first.line} of {path} {cause}. Give --header yes if it names the columns, or "
            "--header no if it is a row"
        )
    return False


def _is_units(row: Row) -> bool:
    """A second header: no number, and brackets, dashes or several words above the numbers."""
    if set(row.cells) == {"", "-"}:  # a row of data would fill its text columns
        return row.cells.count("-") == len(row.judged) == row.judged.count("-")
    bracketed = [re.fullmatch(r"\s*[(\[].*[)\]]\s*", word) for word in row.words]
    return not has_numbers(row) and (len(set(row.words)) > 1 or (any(bracketed) and all(bracketed)))


def _even_step(numbers: list[str]) -> int:
    """The step by which whole numbers rise evenly, or 0."""
    if not all(cell.strip().isdecimal() and len(cell) < 20 for cell in numbers):
        return 0
    steps = {int(b) - int(a) for a, b in pairwise(numbers)}
    return max(steps.pop(), 0) if len(steps) == 1 else 0


def _names(header: Row, body: list[Row], width: int, path: Path) -> list[str]:
    rows = [row.cells for row in body if row.width == width]
    names = _as_header(header, width)
    if header.width == width - 1:
        if not any(cells[-1].strip() for cells in rows):  # each row ends with a delimiter
            return [*names[1:], ""]
        firsts = [cells[0] for cells in rows]
        if not all(map(is_word, firsts)) and _even_step(firsts) != 1:  # these are no row names
            names = list(header.cells)
    if len(names) < width or any(names[width:]):
        raise InputError(
            f"{path} is ragged: line {header.line} has {header.width} names, and most rows "
            f"have {width} cells. Mend it, or set --delimiter, --decimal or --skip-rows"
        )
    return names[:width]


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _shown(row: Row) -> str:
    return ", ".join(repr(cell[:30]) for cell in row.cells[:3]) + ", ..." * (row.width > 3)
