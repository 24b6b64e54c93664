"""What people mean as a number: decimal commas, grouped digits, currency and percent signs."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy import ndarray

NULLS = [*pyarrow.csv.ConvertOptions().null_values, "None"]
_MISSING = {*map(str.lower, NULLS), "-", "--", "\u2013", "\u2014", "?", ".", "<na>"}
_SPACES = " \t\u00a0\u202f\u2009"

# Each pattern suits both Python and Arrow. These strip a number down to its sign, digits and marks.
_UNDRESSING = (
    (f"^[{_SPACES}']+|[{_SPACES}]+$", ""),
    ('^="(.*)"$', r"\1"),
    ("[\u2212\u2013]", "-"),
    (f"[{_SPACES}]*[$€£¥%][{_SPACES}]*", ""),
    (r"^\((.*)\)$", r"-\1"),
    (r"^([0-9.,]+)-$", r"-\1"),
    (r"([0-9])[dD]([-+][0-9])", r"\1e\2"),
)


def _pattern(decimal: str) -> str:
    group = f"[{_other(decimal)}{_SPACES[0]}{_SPACES[2:]}'\u2019]"
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    body = f"({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)(e[-+]?[0-9]+)?"
    return f"(?i)^[-+]?({body}|inf|infinity)$"


def _other(decimal: str) -> str:
    return "," if decimal == "." else "."


_EITHER = re.compile("|".join(f"({_pattern(mark)[4:]})" for mark in ".,"), re.IGNORECASE)


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    if _EITHER.match(cell):
        return True
    for pattern, replacement in _UNDRESSING if len(cell) < 100 else ():
        cell = re.sub(pattern, replacement, cell)
    return bool(_EITHER.match(cell))


def is_word(cell: str) -> bool:
    return not is_missing(cell) and not is_number(cell)


def plain_numbers(cells: pa.Array) -> ndarray | None:
    """The quick way, for a column as a program writes it."""
    try:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def parse(cells: pa.Array, decimal: str) -> tuple[ndarray, ndarray]:
    """The numbers, with NaN for all else, and which cells are neither numbers nor missing."""
    trimmed = pc.utf8_trim_whitespace(cells)
    quick = trimmed
    if decimal == ",":  # a point must not pass for a decimal one
        quick = pc.replace_substring(pc.replace_substring(quick, ".", ";"), ",", ".")
    if (values := plain_numbers(quick)) is not None:
        return values, np.zeros(len(values), bool)
    bare = _undressed(cells)
    valid = _matches(bare, _pattern(decimal))
    marks = f"[{_other(decimal)}{_SPACES}'\u2019]"
    digits = pc.replace_substring(pc.replace_substring_regex(bare, marks, ""), ",", ".")
    values = pc.if_else(valid, digits, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    missing = pc.is_in(pc.utf8_lower(trimmed.fill_null("")), pa.array(_MISSING))
    words = ~valid & ~missing.to_numpy(zero_copy_only=False)
    return np.where(_matches(cells, "%"), values / 100, values), words


def witnesses(cells: pa.Array) -> tuple[ndarray, ndarray, ndarray]:
    """Which cells are numbers only with a decimal point, only with a comma, and with either."""
    bare = _undressed(cells)
    point, comma = (_matches(bare, _pattern(mark)) for mark in ".,")
    return point & ~comma, comma & ~point, point & comma


def _undressed(cells: pa.Array) -> pa.Array:
    for pattern, replacement in _UNDRESSING:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _matches(cells: pa.Array, pattern: str) -> ndarray:
    found = pc.match_substring_regex(cells, pattern)
    return found.fill_null(False).to_numpy(zero_copy_only=False)
