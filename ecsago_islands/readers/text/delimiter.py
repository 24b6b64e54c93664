"""Finds the mark between a table's cells."""

import re
from collections import Counter

from ...config import Config
from ...utils.errors import InputError
from ..table.unread_vectors import unread_form
from .cells import SPACES, Row, is_comment, split_rows
from .chunks import Chunk
from .numbers import is_number

DELIMITERS = ("\t", ";", "|", ",", SPACES)  # the earlier wins a tie
JUDGED_ROWS, JUDGED_COLUMNS = 20, 100
NAMED_MARKS = {"tab": "\t", "\\t": "\t", "space": SPACES, "whitespace": SPACES}


def find_delimiter(head: Chunk, config: Config) -> str:
    if config.delimiter is None:
        ruled_out = "," if config.decimal == "," and '"' not in head.text else None
        marks = [mark for mark in DELIMITERS if mark != ruled_out]
        best = max(marks, key=lambda mark: _merit(head, mark))
        return next((m for m in marks if m not in (best, SPACES) and _parts_vectors(head, m)), best)
    mark = NAMED_MARKS.get(config.delimiter, config.delimiter)
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0':
        raise InputError(f"--delimiter takes tab, space or one ASCII mark, not {mark!r}")
    return mark


def _merit(head: Chunk, delimiter: str) -> tuple[bool, bool, int, float]:
    """Of the marks that split off numbers, the best gives the most rows of one width."""
    try:
        rows = split_rows(head, delimiter)
    except InputError:  # too many columns, which matters only if no other mark splits the rows
        return True, False, 0, 0
    width = usual_width(rows)
    regular = [row for row in rows if row.width == width]
    cells = [cell for row in regular[-JUDGED_ROWS:] for cell in _outer_cells(row)]
    share = sum(map(is_number, cells)) / max(len(cells), 1)
    padding = delimiter == SPACES and any(cell.endswith((",", ";")) for cell in cells[-width:])
    splits = width > 1 and share > 0 and not padding
    # Commas and spaces are common inside cells, so the other marks are preferred.
    with_digits = [row for row in rows if re.search("[0-9]", "".join(_outer_cells(row)))]
    preferred = delimiter not in (",", SPACES) and len(regular) > 0.6 * len(with_digits)
    return splits, splits and preferred, len(regular), share


def _parts_vectors(head: Chunk, delimiter: str) -> bool:
    """Whether it gives a header over a column of vectors. The marks within those split off more
    numbers, and would make the header look like a title.
    """
    if delimiter not in head.text.partition("\n")[0]:
        return False
    try:
        header, *rows = split_rows(head, delimiter)[:JUDGED_ROWS]
    except (InputError, ValueError):
        return False
    if has_numbers(header) or header.width == 1 or any(row.width != header.width for row in rows):
        return False
    return any(map(unread_form, zip(*(row.cells for row in rows), strict=True)))


def usual_width(rows: list[Row]) -> int:
    """Of the rows with numbers, since titles may outnumber them."""
    rows = [row for row in rows if has_numbers(row) and not is_comment(row.cells[0])] or rows
    counts = Counter(row.width for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def has_numbers(row: Row) -> bool:
    return any(map(is_number, _outer_cells(row)))


def _outer_cells(row: Row) -> tuple[str, ...]:
    """Enough cells to judge a wide row by."""
    return row.cells[:JUDGED_COLUMNS] + row.cells[JUDGED_COLUMNS:][-JUDGED_COLUMNS:]
