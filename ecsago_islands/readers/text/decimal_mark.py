"""Decides whether a table's decimal mark is the point or the comma."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from ...utils.errors import InputError
from .numbers import matches, readable_with

log = logging.getLogger(__name__)

FIRST_CELLS = 1000  # with each mark, that are tried before all the others
_REMEDY = "settle it with --decimal . or --decimal ,"


def find_decimal(
    columns: Sequence[pa.Array], delimiter: str, earlier: str, where: Callable[[int], str]
) -> str:
    """The mark that the numbers show, or else the `earlier` run's, or "auto" if none has a mark.

    `where` describes a cell by its index among the columns laid end to end.
    """
    cells = pa.concat_arrays(columns)
    text = cells.buffers()[2].to_pybytes()  # of all the cells, and much quicker to search
    if b"," not in text and b"." not in text:
        return "auto"
    if b"," not in text and delimiter == "," and earlier != ",":
        return "."
    has_point, has_comma = matches(cells, r"\."), matches(cells, ",")
    firsts = [np.flatnonzero(found)[:FIRST_CELLS] for found in (has_point, has_comma)]
    for tried in (np.concatenate(firsts), np.arange(len(cells))):
        point, comma = readable_with(cells.take(tried))
        ambiguous = point & comma & (has_point | has_comma)[tried]  # such as 1.234 or 1,234
        only_point, only_comma = point & ~comma, comma & ~point
        if not ambiguous.any():  # alone, 192.168.100.200 is no proof that points group digits
            only_comma &= has_comma[tried]
        if only_point.any() != only_comma.any():
            return "." if only_point.any() else ","

    if earlier != "auto":
        log.info("taking %r as --decimal, as the run did", earlier)
        return earlier
    if only_point.any():
        if not has_comma.any():
            return "."  # the others, such as 1.234.567, are reported as words
        first, second = where(int(only_point.argmax())), where(int(only_comma.argmax()))
        raise InputError(f"{first} has a decimal point, and {second} a decimal comma; {_REMEDY}")
    if not ambiguous.any():
        return "auto"

    # Three digits follow every mark. Programs round so, but then they do it to a whole column.
    doubt = f"the mark in {where(int(ambiguous.argmax()))} may be for decimals or thousands"
    whole = point & ~ambiguous & matches(cells, "[0-9]")  # which leaves out inf
    marked, unmarked = (found.reshape(len(columns), -1).any(axis=1) for found in (ambiguous, whole))
    mixed = (marked & unmarked).any()
    if (ambiguous & has_comma).any() or (mixed and delimiter not in ", "):
        raise InputError(f"{doubt}; {_REMEDY}")
    log.warning("%s. Taking it for decimals; otherwise give --decimal ,", doubt)
    return "."
