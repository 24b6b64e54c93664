"""What people mean as a number: decimal commas, grouped digits, currency and percent signs."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray
from pyarrow.csv import ConvertOptions

_NULLS = pa.array([*ConvertOptions().null_values, "None"])
_MISSING = {*map(str.lower, _NULLS.to_pylist()), "-", "--", "\u2013", "\u2014", "?", ".", "<na>"}
_SPACES = " \u00a0\u202f\u2009"
_SWAP = bytes.maketrans(b".,", b",.")  # makes a number with a decimal comma one with a point
_GROUPING = f"[,{_SPACES}'\u2019]"
_WHOLE = f"([0-9]+|[1-9][0-9]{{0,2}}({_GROUPING}[0-9]{{2,3}})*{_GROUPING}[0-9]{{3}})"
_NUMBER = re.compile(rf"(?i)^[-+]?(({_WHOLE}(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity)$")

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


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    if _NUMBER.match(cell):
        return True
    for pattern, replacement in _CLEANING if len(cell) < 100 else ():
        cell = re.sub(pattern, replacement, cell)
    return any(_NUMBER.match(text) for text in (cell, cell.encode().translate(_SWAP).decode()))


def is_word(cell: str) -> bool:
    """Neither a number nor a missing value."""
    return cell.strip().lower() not in _MISSING and not is_number(cell)


def without_nulls(cells: pa.Array) -> pa.Array:
    """The usual spellings of a missing value, as nulls."""
    return pc.if_else(pc.is_in(cells, _NULLS), None, cells)


def parse(cells: pa.Array, decimal: str) -> tuple[ndarray, ndarray]:
    """The numbers, with NaN for all else, and which cells are neither numbers nor missing."""
    simple, no_words = _swapped(cells) if decimal == "," else cells, np.zeros(len(cells), bool)
    with suppress(pa.ArrowInvalid):  # as programs write them
        return _floats(simple), no_words
    simple = without_nulls(pc.utf8_trim_whitespace(simple))
    with suppress(pa.ArrowInvalid):  # the same, with padding or missing values
        return _floats(simple), no_words
    missing = _is_missing(cells)
    if (matches(simple, "(?i)^(true|false)$") | missing).all():
        return np.where(missing, np.nan, matches(simple, "(?i)^true")), no_words
    clean = _cleaned(simple)
    valid = matches(clean, _NUMBER.pattern)
    values = _floats(pc.if_else(valid, pc.replace_substring_regex(clean, _GROUPING, ""), None))
    return np.where(matches(cells, "%"), values / 100, values), ~valid & ~missing


def readable_with(cells: pa.Array) -> tuple[ndarray, ndarray]:
    """Which cells are numbers with a decimal point, and which are with a decimal comma."""
    clean = _cleaned(cells)
    return matches(clean, _NUMBER.pattern), matches(_swapped(clean), _NUMBER.pattern)


def matches(cells: pa.Array, pattern: str) -> ndarray:
    found = pc.match_substring_regex(cells, pattern)
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def _floats(cells: pa.Array) -> ndarray:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _swapped(cells: pa.Array) -> pa.Array:
    """With points for commas and commas for points. Arrow keeps all cells' text in one buffer."""
    nulls, offsets, text = cells.buffers()
    buffers = [nulls, offsets, pa.py_buffer(text.to_pybytes().translate(_SWAP))]
    return pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)


def _is_missing(cells: pa.Array) -> ndarray:
    lower = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    return pc.is_in(lower, pa.array(_MISSING)).to_numpy(zero_copy_only=False)


def _cleaned(cells: pa.Array) -> pa.Array:
    for pattern, replacement in _CLEANING:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells
