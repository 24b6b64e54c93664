"""Decides whether a table's decimal mark is the point or the comma."""

import logging
from collections.abc import Callable, Sequence

import pyarrow as pa

from ...utils.errors import InputError
from .numbers import contains, matches, readable_with

log = logging.getLogger(__name__)

FIRST_CELLS = 1000  # that are tried before all the others
_REMEDY = "settle it with --decimal . or --decimal ,"


def find_decimal(
    columns: Sequence[pa.Array], delimiter: str, earlier: str, where: Callable[[int], str]
) -> str:
    """The mark that the numbers show, or else the `earlier` run's, or "auto" if none has a mark.

    `where` describes a cell by its index among the columns laid end to end.
    """
    cells = pa.concat_arrays(columns)
    has_comma = contains(cells, ",")
    if not has_comma.any():
        if not (has_point := contains(cells, ".")).any():
            return "auto"
        point, comma = readable_with(cells.take(has_point.nonzero()[0][:FIRST_CELLS]))
        if earlier != "," and (delimiter == "," or (point & ~comma).any()):
            return "."

    point, comma = readable_with(cells)
    ambiguous = point & comma & matches(cells, "[.,]")  # such as 1.234 or 1,234
    only_point, only_comma = point & ~comma, comma & ~point
    if not (only_point | ambiguous | (only_comma & has_comma)).any() and earlier != ",":
        return "auto"  # 192.168.100.200 alone is no proof that points group digits
    if only_point.any() != only_comma.any():
        mark, proof = (".", only_point) if only_point.any() else (",", only_comma)
        if earlier not in ("auto", mark) and ambiguous.any():
            cell = where(int(proof.argmax()))
            log.warning("taking %r as --decimal, unlike the run, because of %s", mark, cell)
        return mark
    if earlier != "auto":
        log.info("taking %r as --decimal, as the run did", earlier)
        return earlier
    if only_point.any():
        if not has_comma.any():
            return "."  # the others, such as 1.234.567, are reported as words
        first, second = where(int(only_point.argmax())), where(int(only_comma.argmax()))
        raise InputError(f"{first} has a decimal point, and {second} a decimal comma; {_REMEDY}")

    # Three digits follow every mark. Programs round so, but then they do it to a whole column.
    doubt = f"the mark in {where(int(ambiguous.argmax()))} may be for decimals or thousands"
    marked, whole = (found.reshape(len(columns), -1) for found in (ambiguous, point & ~ambiguous))
    whole = whole & matches(cells, "[0-9]").reshape(whole.shape)
    mixed = (marked.any(axis=1) & whole.any(axis=1)).any()
    if (ambiguous & has_comma).any() or (mixed and delimiter not in ", "):
        raise InputError(f"{doubt}; {_REMEDY}")
    log.warning("%s. Taking it for decimals; otherwise give --decimal ,", doubt)
    return "."
