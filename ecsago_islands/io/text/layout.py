"""Finds where a table starts and ends in its file, and its delimiter and header."""

import logging
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path

from ...preprocess.columns import Request, distinct
from ...utils.errors import InputError
from .cells import SPACES, Row, is_comment, split_rows
from .numbers import is_number, is_word
from .source import Chunk

log = logging.getLogger(__name__)

DELIMITERS = ("\t", ";", "|", ",", SPACES)  # the earlier wins a tie
HEAD_LINES, HEAD_CHARACTERS, LEAST_LINES = 200, 1 << 16, 8  # how much of the top is looked at
JUDGED_ROWS, JUDGED_COLUMNS = 20, 100
FIRST_YEAR = 1900


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int
    names: list[str]  # empty if there is no header
    line: int  # where the rows start


def find_layout(chunk: Chunk, request: Request) -> Layout:
    """For `predict`, the run's --skip-rows holds if the run's table is found below those lines."""
    fitted, skip = request.fitted, request.earlier.skip_rows if request.earlier else None
    if fitted and skip is not None and request.config.skip_rows is None:
        as_run = replace(request, config=replace(request.config, skip_rows=skip))
        with suppress(InputError):
            layout = _layout(chunk.from_line(skip + 1), as_run)
            if fitted.names and set(fitted.names) <= set(distinct(layout.names)):
                return layout
            if not fitted.names and not layout.names and layout.width == fitted.width:
                if skip:
                    notice = "skipped %d lines of %s as the run did; --skip-rows 0 keeps them"
                    log.warning(notice, skip, chunk.path)
                return layout
    return _layout(chunk, request)


def without_footer(chunk: Chunk, layout: Layout) -> Chunk:
    """Drop the notes and totals under a table, with the empty rows that set them apart."""
    if not chunk.last or layout.width == 1:
        return chunk
    mark, text = re.escape(layout.delimiter), chunk.text
    empty = f"[{mark}\\s\x1a]*"
    note = f'("[^"]* [^"]*"|[^{mark}"]* [^{mark}"]*){empty}'
    total = f'(?i)"?(grand )?(totals?|sum|mean|average):?"?{mark}'
    end, found = len(text), False
    while start := text.rfind("\n", 0, end) + 1:
        line, above = text[start:end], text[text.rfind("\n", 0, start - 1) + 1 : start]
        if not re.fullmatch(empty, line):
            is_note = len(line) < 1000 and re.fullmatch(note, line) and re.fullmatch(empty, above)
            label = re.match(total, line)
            if not is_note and not (label and text.count(f"\n{label[0]}") == 1):
                break
            log.info("skipped %r under the table in %s", line[:40], chunk.path)
            found = True
        end = start - 1
    return replace(chunk, text=text[:end] if found else text.rstrip("\x1a"))


def _layout(chunk: Chunk, request: Request) -> Layout:
    head, path = _head(chunk), chunk.path
    delimiter = given_delimiter(request.config.delimiter) or _find_delimiter(head, request)
    if not (rows := [row for row in split_rows(head, delimiter) if _filled(row)]):
        raise InputError(f"{path} is empty")
    width = _usual_width(rows)
    start = _start(rows, width, request, path) if request.config.skip_rows is None else 0
    first, *body = rows[start:]
    if start:
        log.info("skipped the title above line %d of %s", first.line, path)

    if not _has_header(first, body, request, path):
        # Empty rows at the top are rows too, unless they only set a title apart.
        titled = start and not _is_comment(rows[start - 1])
        top = rows[start - 1].end if start else chunk.line
        return Layout(delimiter, width, [], first.line if titled else top)
    names = _names(first, body, width, path) if body else list(first.cells)
    if body and _is_units(body[0], body[1:], width):
        log.info("skipped line %d of %s, as it gives units", body[0].line, path)
        return Layout(delimiter, width, names, body[0].end)
    return Layout(delimiter, width, names, first.end)


def _head(chunk: Chunk) -> Chunk:
    """The top of a chunk. Lines with no letter or digit do not count towards its size."""
    end = 0
    for count, line in enumerate(islice(re.finditer(r"\w[^\n]*", chunk.text), HEAD_LINES)):
        if end > HEAD_CHARACTERS and count >= LEAST_LINES:
            break
        end = line.end()
    return replace(chunk, text=chunk.text[: end or HEAD_CHARACTERS])


def given_delimiter(delimiter: str | None) -> str | None:
    names = {"tab": "\t", "\\t": "\t", "space": SPACES, "whitespace": SPACES}
    mark = delimiter and names.get(delimiter, delimiter)
    if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
        raise InputError(f"--delimiter takes tab, space or one ASCII mark, not {delimiter!r}")
    return mark


def _find_delimiter(head: Chunk, request: Request) -> str:
    """Of those that split off numbers, the one that gives the most rows of one width."""
    of_run = given_delimiter(request.earlier.delimiter) if request.earlier else None
    fitted = request.fitted

    def merit(delimiter: str) -> tuple[bool, bool, bool, int, float]:
        try:
            rows = [row for row in split_rows(head, delimiter) if _filled(row)]
        except InputError:  # too many columns, which matters only if no other mark splits the rows
            return False, True, False, 0, 0
        width = _usual_width(rows)
        regular = [row for row in rows if row.width == width]
        cells = [cell for row in regular[-JUDGED_ROWS:] for cell in _outer_cells(row)]
        share = sum(map(is_number, cells)) / max(len(cells), 1)
        padding = delimiter == SPACES and any(cell.endswith((",", ";")) for cell in cells[-width:])
        splits = width > 1 and share > 0 and not padding
        # Commas and spaces are common inside cells, so the other marks are preferred.
        with_digits = [row for row in rows if re.search("[0-9]", "".join(_outer_cells(row)))]
        preferred = delimiter not in (",", SPACES) and len(regular) > 0.6 * len(with_digits)
        as_run = bool(fitted and delimiter == of_run and width == fitted.width and share > 0)
        return as_run, splits, splits and preferred, len(regular), share

    ruled_out = "," if request.config.decimal == "," and '"' not in head.text else None
    marks = dict.fromkeys([*DELIMITERS, of_run])
    return max((mark for mark in marks if mark and mark != ruled_out), key=merit)


def _outer_cells(row: Row) -> tuple[str, ...]:
    """Enough cells to judge a wide row by."""
    return row.cells[:JUDGED_COLUMNS] + row.cells[JUDGED_COLUMNS:][-JUDGED_COLUMNS:]


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _has_numbers(row: Row) -> bool:
    return any(map(is_number, _outer_cells(row)))


def _is_comment(row: Row) -> bool:
    return is_comment(row.cells[0])


def _usual_width(rows: list[Row]) -> int:
    """Of the rows with numbers, since titles may outnumber them."""
    rows = [row for row in rows if _has_numbers(row) and not _is_comment(row)] or rows
    counts = Counter(row.width for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _numeric_columns(rows: list[Row]) -> list[int]:
    width = _usual_width(rows)
    regular = (row.cells for row in reversed(rows) if row.width == width and _has_numbers(row))
    columns = enumerate(zip(*islice(regular, JUDGED_ROWS), strict=True))
    return [i for i, cells in columns if sum(map(is_number, cells)) > sum(map(is_word, cells))]


def _words_and_numbers(row: Row, numeric: list[int], width: int) -> tuple[list[str], list[str]]:
    """What a row has in the numeric columns."""
    cells = _as_header(row, width)
    judged = [cells[i] for i in numeric if i < len(cells)]
    return list(filter(is_word, judged)), list(filter(is_number, judged))


def _as_header(row: Row, width: int) -> list[str]:
    """NumPy starts a header with "# ", and R gives its column of row names no cell in it."""
    if row.cells[0].strip() == "#" and row.width == width + 1:
        return list(row.cells[1:])
    cells = [row.cells[0].removeprefix("# "), *row.cells[1:]]
    return ["", *cells] if row.width == width - 1 else cells


def _start(rows: list[Row], width: int, request: Request, path: Path) -> int:
    """The index of the header, or of the first row if there is no header."""
    numeric = _numeric_columns(rows)

    def is_data(row: Row) -> bool:
        words, numbers = _words_and_numbers(row, numeric, width)
        full = row.width == width and _filled(row) > min(2, width / 2)
        return full and len(numbers) > len(words) and not _is_comment(row)

    def is_sparse_data(row: Row, below: Row) -> bool:
        words = _words_and_numbers(row, numeric, width)[0]
        return row.width == width and not words and not _is_title(row, below)

    def distinct_names(row: Row) -> int:
        cells = _as_header(row, width)
        lone_title = width > 1 and _filled(row) == 1 and (row.cells[0] or not row.cells[-1])
        fits = len(cells) >= width and not any(cells[width:]) and not lone_title
        remark = _is_comment(row) and row is not above[-1]
        return len(set(filter(is_word, cells))) if fits and not remark else 0

    start = next((i for i, row in enumerate(rows) if is_data(row)), 0)
    while start and is_sparse_data(rows[start - 1], rows[start]):
        start -= 1
    above = rows[:start]
    counts = list(map(distinct_names, above))
    if any(counts) and request.config.header != "no":
        *others, header = (row for row, n in zip(above, counts, strict=True) if n == max(counts))
        if others and others[-1].end == header.line and width > 1:
            raise InputError(
                f"line {others[-1].line} or line {header.line} of {path} could be its header "
                f"({_shown(header)}); give the lines above the header as --skip-rows"
            )
        return rows.index(header)
    if above and not _is_comment(above[-1]):
        _check_title(above[-1], rows[start:], width, request, path)
    return start


def _is_title(row: Row, below: Row) -> bool:
    """Whether a row's first cell reads as a title, and not as an ID like the one below it."""
    text, id_ = row.cells[0], below.cells[0]
    if not is_word(text):
        return False
    if is_comment(text) or len(text.split()) > max(1, len(id_.split())):
        return True
    return not re.search(r"\d", text) and (row.end < below.line or bool(re.search(r"\d", id_)))


def _check_title(title: Row, body: list[Row], width: int, request: Request, path: Path) -> None:
    """A line above a table with no header must not be a broken row, or a broken header."""
    if _has_header(body[0], body[1:], request, path):
        return
    split_decimals = width == 2 and all(row.cells[-1].isdigit() for row in body)
    if _filled(title) > 1 or is_number(title.cells[0]) or split_decimals:
        remedy = "--decimal , if commas are decimal marks, or " if split_decimals else ""
        raise InputError(
            f"line {title.line} of {path} ({_shown(title)}) does not fit the {width} columns "
            f"below it. Mend it, or give {remedy}--skip-rows {body[0].line - 1} if it is a title"
        )


def _has_header(first: Row, body: list[Row], request: Request, path: Path) -> bool:
    run, run_names = request.earlier, request.fitted.names if request.fitted else ()
    if request.config.header != "auto":
        return request.config.header == "yes"
    if run_names and set(run_names) <= set(distinct(first.cells)):
        return True
    width, numeric = _usual_width(body or [first]), _numeric_columns(body)
    if not numeric:
        return not _has_numbers(first) and any(map(is_word, first.cells))
    words, numbers = _words_and_numbers(first, numeric, width)
    if len(words) > len(numbers) or _is_comment(first):
        return True
    if run and run.header == "no":
        return False

    # Names may be numbers: pandas counts unnamed columns from 0, and tables of years are common.
    step = _even_step(numbers)
    below = [_words_and_numbers(row, numeric, width)[1] for row in body[:JUDGED_ROWS]]
    rows_count_too = any(map(_even_step, below))
    rows_are_whole = all(cell.strip().isdigit() for cells in below for cell in cells)
    counts = step == 1 and (numbers[0] == "0" or int(numbers[0]) >= FIRST_YEAR)
    stands_out = not rows_are_whole or (len(numbers) > 3 and not rows_count_too)
    if (counts and stands_out) or first.cells == ("", "0"):  # the last, from a pandas Series
        log.info("taking line %d of %s (%s) as its header", first.line, path, _shown(first))
        return True
    doubtful = words or ((counts or (step and len(numbers) > 2)) and not rows_count_too)
    run_had_none = run and run.delimiter and not run_names
    if doubtful and not run_had_none:
        cause = f"has {words[0]!r} among numbers" if words else f"counts up ({_shown(first)})"
        raise InputError(
            f"line {first.line} of {path} {cause}. Give --header yes if it names the columns, or "
            "--header no if it is a row"
        )
    return False


def _is_units(row: Row, body: list[Row], width: int) -> bool:
    """A second header: no number, and either brackets or several words above the numbers."""
    numeric = _numeric_columns(body)
    if set(row.cells) == {"", "-"} and [i for i, cell in enumerate(row.cells) if cell] == numeric:
        return True  # a row of data would fill its text columns
    words = _words_and_numbers(row, numeric, width)[0]
    bracketed = bool(words) and all(re.fullmatch(r"\s*[(\[].*[)\]]\s*", word) for word in words)
    return row.width == width and not _has_numbers(row) and (bracketed or len(set(words)) > 1)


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


def _shown(row: Row) -> str:
    return ", ".join(repr(cell[:30]) for cell in row.cells[:3]) + ", ..." * (row.width > 3)
