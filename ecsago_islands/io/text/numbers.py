"""What people mean as a number: decimal commas, grouped digits, currency and percent signs."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray
from pyarrow.csv import ConvertOptions

_NULLS = pa.array([*ConvertOptions().null_values, "None"])
_MISSING = {*map(str.lower, _NULLS.to_pylist()), "-", "--", "\u2013", "\u2014", "?", ".", "<na>"}
_SPACES = " \u00a0\u202f\u2009"
_GROUPING = {".": f"[,{_SPACES}'\u2019]", ",": f"[.{_SPACES}'\u2019]"}  # by decimal mark

# These strip a number down to its sign, digits and marks. They suit both Python and Arrow.
_CLEANING = (
    (f"^[\t{_SPACES}']+|[\t{_SPACES}]+$", ""),
    ('^="(.*)"$', r"\1"),  # a spreadsheet's way to keep leading zeros
    ("[\u2212\u2013]", "-"),
    (f"[\t{_SPACES}]*[$€£¥%][\t{_SPACES}]*", ""),
    (r"^\((.*)\)$", r"-\1"),  # an accountant's minus
    (r"^([0-9.,]+)-$", r"-\1"),
    (r"([0-9])[dD]([-+][0-9])", r"\1e\2"),  # Fortran's exponent
)


def _pattern(decimal: str) -> str:
    group = _GROUPING[decimal]
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    body = f"({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)(e[-+]?[0-9]+)?"
    return f"(?i:^[-+]?({body}|inf|infinity)$)"


_NUMBER = re.compile(f"{_pattern('.')}|{_pattern(',')}")


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    if _NUMBER.match(cell):
        return True
    for pattern, replacement in _CLEANING if len(cell) < 100 else ():
        cell = re.sub(pattern, replacement, cell)
    return bool(_NUMBER.match(cell))


def is_word(cell: str) -> bool:
    """Neither a number nor a missing value."""
    return cell.strip().lower() not in _MISSING and not is_number(cell)


def without_nulls(cells: pa.Array) -> pa.Array:
    """The usual spellings of a missing value, as nulls."""
    return pc.if_else(pc.is_in(cells, _NULLS), None, cells)


def plain_numbers(cells: pa.Array) -> ndarray | None:
    """The values of a column as a program writes it, or None if it needs `parse`."""
    try:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def is_boolean(cells: pa.Array) -> bool:
    """Whether True and False are all that a column holds, apart from missing values."""
    truth = matches(cells, r"(?i)^\s*(true|false)\s*$")
    return bool(truth.any() and (truth | _is_missing(cells)).all())


def parse(cells: pa.Array, decimal: str) -> tuple[ndarray, ndarray]:
    """The numbers, with NaN for all else, and which cells are neither numbers nor missing."""
    if decimal == "." and (values := plain_numbers(cells)) is not None:
        return values, np.zeros(len(values), bool)
    simple = pc.utf8_trim_whitespace(without_nulls(cells))
    if decimal == ",":  # a point must not pass for a decimal one
        simple = pc.replace_substring(pc.replace_substring(simple, ".", ";"), ",", ".")
    if (values := plain_numbers(simple)) is not None:
        return values, np.zeros(len(values), bool)
    if is_boolean(cells):
        values = np.where(_is_missing(cells), np.nan, matches(cells, "(?i)true"))
        return values, np.zeros(len(values), bool)
    clean = _cleaned(cells)
    valid = matches(clean, _pattern(decimal))
    digits = pc.replace_substring_regex(clean, _GROUPING[decimal], "")
    values = plain_numbers(pc.if_else(valid, pc.replace_substring(digits, ",", "."), None))
    assert values is not None
    return np.where(contains(cells, "%"), values / 100, values), ~valid & ~_is_missing(cells)


def readable_with(cells: pa.Array) -> tuple[ndarray, ndarray]:
    """Which cells are numbers with a decimal point, and which are with a decimal comma."""
    clean = _cleaned(cells)
    return matches(clean, _pattern(".")), matches(clean, _pattern(","))


def matches(cells: pa.Array, pattern: str) -> ndarray:
    found = pc.match_substring_regex(cells, pattern)
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def contains(cells: pa.Array, mark: str) -> ndarray:
    return pc.match_substring(cells, mark).to_numpy(zero_copy_only=False)


def _is_missing(cells: pa.Array) -> ndarray:
    lower = pc.utf8_lower(pc.utf8_trim_whitespace(cells.fill_null("")))
    return pc.is_in(lower, pa.array(_MISSING)).to_numpy(zero_copy_only=False)


def _cleaned(cells: pa.Array) -> pa.Array:
    for pattern, replacement in _CLEANING:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells
