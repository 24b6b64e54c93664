"""Finds a table's delimiter, header and first row from the top of its file."""

import logging
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path

from ...config import Config
from ...utils.errors import InputError
from ...utils.limits import check_shape
from .numbers import is_number, is_word
from .records import SPACES, Record, is_comment, records
from .source import Chunk

log = logging.getLogger(__name__)

DELIMITERS = ("\t", ";", "|", ",", SPACES)  # the earlier wins a tie
HEAD_LINES, HEAD_CHARACTERS, LEAST_LINES = 200, 1 << 16, 8
JUDGED_ROWS, JUDGED_COLUMNS = 20, 100
FIRST_YEAR = 1900


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int
    names: list[str]  # empty if there is no header
    line: int  # where the rows start


def find_layout(chunk: Chunk, config: Config, path: Path) -> Layout:
    head = _head(chunk, path)
    if not head.text.strip():
        raise InputError(f"{path} is empty")
    delimiter = _given(config.delimiter) or _delimiter(head, config)
    rows = [row for row in records(head, delimiter) if _filled(row)]
    if not rows:
        raise InputError(f"{path} is empty")
    width = _usual_width(rows)
    check_shape((1, width), path)
    if config.skip_rows is None:
        rows = _without_titles(rows, width, config, path)
    first, *body = rows

    if config.header == "no" or (config.header == "auto" and not _is_header(first, body, path)):
        return Layout(delimiter, width, [], first.line)
    if not body:
        raise InputError(f"{path} has a header but no rows")
    names = _names(first, body, width, path)
    if _is_units(body[0], body[1:], width):
        log.info("skipped line %d of %s, as it gives units", body[0].line, path)
        return Layout(delimiter, width, names, body[0].end)
    return Layout(delimiter, width, names, first.end)


def _head(chunk: Chunk, path: Path) -> Chunk:
    end = 0
    for count, line in enumerate(islice(re.finditer(r"[^\n]+", chunk.text), HEAD_LINES)):
        if end > HEAD_CHARACTERS and count >= LEAST_LINES:
            break
        if '"' not in line[0]:  # before the cost of splitting it
            check_shape((1, 1 + max(map(line[0].count, DELIMITERS[:-1]))), path)
        end = line.end()
    return replace(chunk, text=chunk.text[:end])


def _given(delimiter: str | None) -> str | None:
    names = {"tab": "\t", "\\t": "\t", "space": SPACES, "whitespace": SPACES}
    mark = delimiter and names.get(delimiter, delimiter)
    if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
        raise InputError(f"--delimiter takes tab, space or one ASCII mark, not {delimiter!r}")
    return mark


def _delimiter(head: Chunk, config: Config) -> str:
    """Of those that lay numbers bare, the one that gives the most rows of one width."""

    def merit(delimiter: str) -> tuple[bool, bool, int, float]:
        rows = list(records(head, delimiter))
        width = _usual_width(rows)
        regular = [row for row in rows if len(row.cells) == width]
        cells = [cell for row in regular[-JUDGED_ROWS:] for cell in _ends(row)]
        share = sum(map(is_number, cells)) / max(len(cells), 1)
        padding = delimiter == SPACES and any(cell.endswith((",", ";")) for cell in cells[-width:])
        numbered = [row for row in rows if re.search("[0-9]", "".join(_ends(row)))]
        # Commas and spaces are common inside cells, so they must earn their place.
        sure = delimiter not in (",", SPACES) and len(regular) > 0.6 * len(numbered)
        fit = width > 1 and share > 0 and not padding
        return fit, fit and sure, len(regular), share

    unfit = "," if config.decimal == "," and '"' not in head.text else None
    return max((mark for mark in DELIMITERS if mark != unfit), key=merit)


def _ends(row: Record) -> list[str]:
    """Enough cells to judge a wide row by."""
    return row.cells[:JUDGED_COLUMNS] + row.cells[JUDGED_COLUMNS:][-JUDGED_COLUMNS:]


def _filled(row: Record) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _has_numbers(row: Record) -> bool:
    return any(map(is_number, _ends(row)))


def _is_comment(row: Record) -> bool:
    return is_comment(row.cells[0])


def _usual_width(rows: list[Record]) -> int:
    """Of the rows with numbers, since titles may outnumber them."""
    rows = [row for row in rows if _has_numbers(row) and not _is_comment(row)] or rows
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _numeric_columns(rows: list[Record]) -> list[int]:
    if not rows:
        return []
    width = _usual_width(rows)
    regular = (row.cells for row in reversed(rows) if len(row.cells) == width and _has_numbers(row))
    columns = enumerate(zip(*islice(regular, JUDGED_ROWS), strict=True))
    return [i for i, cells in columns if sum(map(is_number, cells)) > sum(map(is_word, cells))]


def _tally(row: Record, numeric: list[int], width: int) -> tuple[list[str], list[str]]:
    """A row's words and its numbers, where the rows below have numbers."""
    cells = _aligned(row.cells, width)
    above = [cells[i] for i in numeric if i < len(cells)]
    return list(filter(is_word, above)), list(filter(is_number, above))


def _aligned(cells: list[str], width: int) -> list[str]:
    """As a header: NumPy starts one with "# ", and R leaves out the name of its row names."""
    if cells[0].strip() == "#" and len(cells) == width + 1:
        return cells[1:]
    cells = [cells[0].removeprefix("# "), *cells[1:]]
    return ["", *cells] if len(cells) == width - 1 else cells


def _without_titles(rows: list[Record], width: int, config: Config, path: Path) -> list[Record]:
    """The rows from the header on, or from the first row of numbers if there is no header."""
    numeric = _numeric_columns(rows)

    def is_data(row: Record) -> bool:
        words, numbers = _tally(row, numeric, width)
        full = len(row.cells) == width and _filled(row) > min(2, width / 2)
        return full and len(numbers) > len(words) and not _is_comment(row)

    def merit(row: Record) -> int:
        """Distinct names. A title has one, in the first cell."""
        cells = _aligned(row.cells, width)
        fits = not any(cells[width:]) and len(cells) >= width and _filled(row) > (width > 1)
        remark = _is_comment(row) and row is not above[-1]
        return len(set(filter(is_word, cells))) if fits and not remark else 0

    above = rows[: next((i for i, row in enumerate(rows) if is_data(row)), 0)]
    merits = list(map(merit, above))
    start = len(above)
    if any(merits) and config.header != "no":
        best = [i for i, found in enumerate(merits) if found == max(merits)]
        start = best[-1]
        if best[1:] and above[best[-2]].end == above[start].line and width > 1:
            raise InputError(
                f"line {above[best[-2]].line} or line {above[start].line} of {path} could be its "
                f"header ({_quoted(above[start])}); give the lines above the header as --skip-rows"
            )
    elif above and not _is_comment(above[-1]):
        _check_title(above[-1], rows[start:], width, path)
    if start:
        log.info("skipped the title above line %d of %s", rows[start].line, path)
    return rows[start:]


def _check_title(title: Record, body: list[Record], width: int, path: Path) -> None:
    """A line above a table with no header must not be a broken row, or a broken header."""
    if _is_header(body[0], body[1:], path):
        return
    split_decimals = width == 2 and all(row.cells[-1].isdigit() for row in body)
    if _filled(title) > 1 or is_number(title.cells[0]) or split_decimals:
        remedy = "--decimal , if commas are decimal marks, or " if split_decimals else ""
        raise InputError(
            f"line {title.line} of {path} ({_quoted(title)}) does not fit the {width} columns "
            f"below it. Mend it, or give {remedy}--skip-rows {body[0].line - 1} if it is a title"
        )


def _is_header(first: Record, body: list[Record], path: Path) -> bool:
    width = _usual_width(body or [first])
    numeric = _numeric_columns(body)
    if not numeric:
        return not _has_numbers(first)
    words, numbers = _tally(first, numeric, width)
    if len(words) > len(numbers) or _is_comment(first):
        return True
    steps = _steps(numbers)
    alike = any(_steps(_tally(row, numeric, width)[1]) for row in body[:JUDGED_ROWS])
    whole = all(
        cell.strip().isdigit()
        for row in body[:JUDGED_ROWS]
        for cell in _tally(row, numeric, width)[1]
    )
    # pandas numbers unnamed columns from 0, and tables of years are common.
    counted = steps == 1 and (numbers[0] == "0" or int(numbers[0]) >= FIRST_YEAR)
    if counted and (not whole or (len(numbers) > 3 and not alike)):
        log.info("taking line %d of %s (%s) as its header", first.line, path, _quoted(first))
        return True
    if words or ((counted or (steps and len(numbers) > 2)) and not alike):
        cause = f"has {words[0]!r} among numbers" if words else f"counts up ({_quoted(first)})"
        raise InputError(
            f"line {first.line} of {path} {cause}. Give --header yes if it names the columns, or "
            "--header no if it is a row"
        )
    return False


def _is_units(row: Record, body: list[Record], width: int) -> bool:
    """A second header: no number, and either brackets or several words above the numbers."""
    numeric = _numeric_columns(body)
    if set(row.cells) == {"", "-"} and [i for i, cell in enumerate(row.cells) if cell] == numeric:
        return True  # a row of data would have its text
    words = _tally(row, numeric, width)[0]
    bracketed = bool(words) and all(re.fullmatch(r"\s*[(\[].*[)\]]\s*", word) for word in words)
    return len(row.cells) == width and not _has_numbers(row) and (bracketed or len(set(words)) > 1)


def _steps(numbers: list[str]) -> int:
    """The step by which whole numbers rise evenly, or 0."""
    if not all(cell.strip().isdecimal() and len(cell) < 20 for cell in numbers):
        return 0
    steps = {int(b) - int(a) for a, b in pairwise(numbers)}
    return max(steps.pop(), 0) if len(steps) == 1 else 0


def _names(header: Record, body: list[Record], width: int, path: Path) -> list[str]:
    rows = [row.cells for row in body if len(row.cells) == width]
    names = _aligned(header.cells, width)
    if len(header.cells) == width - 1:
        if not any(cells[-1].strip() for cells in rows):  # each row ends with a delimiter
            return [*names[1:], ""]
        firsts = [cells[0] for cells in rows]
        if not all(map(is_word, firsts)) and _steps(firsts) != 1:
            names = header.cells
    if len(names) < width or any(names[width:]):
        raise InputError(
            f"{path} is ragged: line {header.line} has {len(header.cells)} names, and most rows "
            f"have {width} cells. Mend it, or set --delimiter, --decimal or --skip-rows"
        )
    return names[:width]


def _quoted(row: Record) -> str:
    return ", ".join(repr(cell[:30]) for cell in row.cells[:3]) + ", ..." * (len(row.cells) > 3)
