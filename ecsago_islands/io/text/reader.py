"""Turns the chunks of a text table into numbers."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy import ndarray

from ...preprocess.columns import Request, Roles, assign_roles, listing
from ...preprocess.table import Table, held
from ...utils.errors import InputError
from ...utils.limits import check_room
from . import numbers
from .cells import Columns, line_of, text_columns, typed_columns
from .decimal_mark import find_decimal
from .layout import Layout, find_layout, given_delimiter, without_footer
from .source import Chunk, chunks

log = logging.getLogger(__name__)

JUDGED_CELLS = 1000  # of a column, in deciding whether it is text
WARNED_COLUMNS = 10  # that get a warning for words among their numbers
_NO_MARK = "\x01"  # as Arrow's decimal mark, it lets only whole numbers pass


def read_text(path: Path, request: Request) -> Table:
    parts, size = [], 0
    for part in text_batches(path, request):
        parts.append(part)
        size += part.values[:].nbytes
        check_room(size, path)
    values = np.concatenate([part.values[:] for part in parts])
    ids, truth = (
        held(np.concatenate([getattr(part, role)(0, part.shape[0]) for part in parts]))
        if getattr(parts[0], role)
        else None
        for role in ("ids", "truth")
    )
    table = replace(parts[-1], values=values, ids=ids, truth=truth)
    return table if request.config.columns else _without_empty_columns(table)


def text_batches(path: Path, request: Request) -> Iterator[Table]:
    source = (c.from_line((request.config.skip_rows or 0) + 1) for c in chunks(path, request))
    first = next(chunk for chunk in source if chunk.text or chunk.last)
    layout = find_layout(first, request)
    roles, decimal = None, request.config.decimal
    types: dict[int, pa.DataType] = {}
    first_words: dict[str, str] = {}  # by column: its first cell that is no number, and where
    word_counts: Counter[str] = Counter()
    for chunk in chain([first], source):
        chunk = without_footer(chunk.from_line(layout.line), layout)
        mark = _NO_MARK if decimal == "auto" else decimal
        typed = roles and typed_columns(chunk, layout.delimiter, layout.width, types, mark)
        columns = typed or text_columns(chunk, layout.delimiter, layout.width)
        if not (rows := len(next(iter(columns.values())))):
            continue
        if roles is None:
            roles = _roles(columns, layout, request, chunk)
            types = _types(columns, roles)
        features = [columns[position] for position in roles.schema.positions]
        where = partial(_where, features, chunk, layout)
        if decimal == "auto" and not typed:
            decimal = find_decimal(features, layout.delimiter, _run_mark(layout, request), where)

        values = np.empty((len(features), rows))
        for place, (label, cells) in enumerate(zip(roles.schema.labels, features, strict=True)):
            values[place], words = _numbers(cells, decimal)
            word_counts[label] += int(words.sum())
            if words.any() and label not in first_words and len(first_words) < WARNED_COLUMNS:
                cell = where(place * rows + int(words.argmax()))
                first_words[label] = f"{cell}, in column {label!r}, is not a number"
                if request.config.missing == "error":
                    raise InputError(first_words[label])
        ids, truth = (
            None if i is None else held(columns[i].to_numpy(zero_copy_only=False))
            for i in (roles.id, roles.truth)
        )
        read_as = {"delimiter": layout.delimiter, "decimal": decimal}
        yield Table(values.T.copy(), str(path), roles.schema, ids, truth, roles.id_name, read_as)

    if roles is None:
        raise InputError(f"{path} has a header but no rows")
    for label, problem in first_words.items():
        more = word_counts[label] - 1
        others = f", as do {more:,} more in that column" if more else ""
        log.warning("%s, so it counts as missing%s", problem, others)


def _roles(columns: Columns, layout: Layout, request: Request, chunk: Chunk) -> Roles:
    @cache
    def numeric(position: int) -> bool:
        judged = _sample(columns[position])
        if len(judged) and numbers.plain_numbers(judged) is not None:
            return True
        point, comma = (numbers.parse(judged, mark) for mark in ".,")
        found = (~np.isnan(point[0]) | ~np.isnan(comma[0])).sum()
        words = (point[1] & comma[1]).sum()
        if request.fitted or request.config.columns:  # it was asked for, so words are reported
            return found > 0 or not words
        return found >= words and (found > 0 or not chunk.last)  # numbers may yet come

    return assign_roles(layout.names, layout.width, numeric, request, str(chunk.path))


def _sample(cells: pa.Array) -> pa.Array:
    """Some of the filled cells, evenly spaced."""
    filled = numbers.without_nulls(cells).drop_null()
    return filled.take(np.arange(0, len(filled), len(filled) // JUDGED_CELLS + 1))


def _types(columns: Columns, roles: Roles) -> dict[int, pa.DataType]:
    """What Arrow is to make of each column in use, from the second chunk on."""
    types = {position: pa.string() for position in (roles.id, roles.truth) if position is not None}
    for position in roles.schema.positions:
        top = columns[position][:JUDGED_CELLS]
        boolean = numbers.plain_numbers(top) is None and numbers.is_boolean(top)
        types.setdefault(position, pa.bool_() if boolean else pa.float64())
    return types


def _run_mark(layout: Layout, request: Request) -> str:
    """The decimal mark of the run, for `predict`. Another delimiter means another format."""
    if (run := request.earlier) is None:
        return "auto"
    if run.delimiter is None:  # older results do not record it
        return "auto" if run.decimal == layout.delimiter else run.decimal
    return run.decimal if given_delimiter(run.delimiter) == layout.delimiter else "auto"


def _numbers(cells: pa.Array, decimal: str) -> tuple[ndarray, ndarray]:
    plain = decimal != "," or not pa.types.is_string(cells.type)
    if plain and (values := numbers.plain_numbers(cells)) is not None:
        return values, np.zeros(len(values), bool)
    return numbers.parse(cells, "," if decimal == "," else ".")


def _where(features: list[pa.Array], chunk: Chunk, layout: Layout, index: int) -> str:
    """A cell and its line, by its index among the columns laid end to end."""
    rows = len(features[0])
    place, row = divmod(index, rows)
    line = line_of(chunk, layout.delimiter, layout.width, row, rows)
    return f"{features[place][row].as_py()[:40]!r} on line {line} of {chunk.path}"


def _without_empty_columns(table: Table) -> Table:
    schema = table.schema
    kept = [not (np.isnan(column[0]) and np.isnan(column).all()) for column in table.values[:].T]
    if all(kept) or not any(kept):
        return table
    empty = [label for label, keep in zip(schema.labels, kept, strict=True) if not keep]
    log.info("left out for holding no numbers: column %s", listing(empty))
    return replace(table, values=table.values[:][:, kept], chosen=schema.keeping(kept))
