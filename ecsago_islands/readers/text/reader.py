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

from ...utils.errors import EmptyInput, InputError
from ...utils.limits import check_room
from ..table.columns import Request, Roles, assign_roles, listing
from ..table.record import Table, held
from . import numbers
from .as_run import decimal_as_run, encoding_as_run, layout_as_run
from .cells import line_of, split_columns
from .chunks import Chunk, chunks
from .decimal_mark import find_decimal
from .footer import without_footer
from .layout import Layout, find_layout

log = logging.getLogger(__name__)

JUDGED_CELLS = 1000  # of a column, in deciding whether it is text
WARNED_COLUMNS = 10  # that get a warning for words among their numbers


def read_text(path: Path, request: Request) -> Table:
    parts, size = [], 0
    for part in text_batches(path, request):
        parts.append(part)
        size += part.values[:].nbytes
        check_room(size, path)
    values = np.concatenate([part.values[:] for part in parts])
    ids, truth, described = (
        held(np.concatenate([getattr(part, role)(0, part.shape[0]) for part in parts]))
        if getattr(parts[0], role)
        else None
        for role in ("ids", "truth", "described")
    )
    table = replace(parts[-1], values=values, ids=ids, truth=truth, described=described)
    return table if request.config.columns else _without_empty_columns(table)


def text_batches(path: Path, request: Request) -> Iterator[Table]:
    config, run = request.config, request.earlier
    source = chunks(path, config.encoding, encoding_as_run(run) or "Windows-1252")
    first = next(c for c in source if c.last or c.from_line((config.skip_rows or 0) + 1).text)
    layout = layout_as_run(first, request) or find_layout(first, config)
    roles, decimal = None, config.decimal
    floats: set[int] = set()  # the columns that Arrow may convert by itself
    first_words: dict[str, str] = {}  # by column: its first cell that is no number, and where
    word_counts: Counter[str] = Counter()
    for chunk in chain([first], source):
        chunk = chunk.from_line(layout.line)
        if chunk.last and layout.width > 1:
            chunk = without_footer(chunk, layout.delimiter)
        columns = split_columns(chunk, layout.delimiter, layout.width, floats)
        if not (rows := len(columns[0])):
            continue
        roles = roles or _roles(columns, layout, request, chunk)
        features = [columns[position] for position in roles.schema.positions]
        where = partial(_where, features, chunk, layout)
        if decimal == "auto":
            earlier = decimal_as_run(layout.delimiter, run)
            decimal = find_decimal(features, layout.delimiter, earlier, where)
        if decimal == ".":
            floats = set(roles.schema.positions) - {roles.id, roles.truth, roles.described}

        values = np.empty((len(features), rows))
        for place, (label, cells) in enumerate(zip(roles.schema.labels, features, strict=True)):
            values[place], words = numbers.parse(cells, decimal)
            word_counts[label] += int(words.sum())
            if words.any() and label not in first_words and len(first_words) < WARNED_COLUMNS:
                cell = where(place * rows + int(words.argmax()))
                first_words[label] = f"{cell}, in column {label!r}, is not a number"
                if config.missing == "error":
                    raise InputError(first_words[label])
        ids, truth, described = (
            None if i is None else held(columns[i].to_numpy(zero_copy_only=False))
            for i in (roles.id, roles.truth, roles.described)
        )
        read_as = {"delimiter": layout.delimiter, "decimal": decimal}
        table = Table(values.T.copy(), str(path), roles.schema, ids, truth, roles.id_name, read_as)
        yield replace(table, described=described)

    if roles is None:
        raise EmptyInput(f"{path} has a header but no rows")
    for label, problem in first_words.items():
        more = word_counts[label] - 1
        others = f", as do {more:,} more in that column" if more else ""
        log.warning("%s, so it counts as missing%s", problem, others)


def _roles(columns: list[pa.Array], layout: Layout, request: Request, chunk: Chunk) -> Roles:
    @cache
    def numeric(position: int) -> bool:
        judged = _sample(columns[position])
        values, words = numbers.parse(judged, ".")
        if words.any():  # they may be numbers with a decimal comma
            other_values, other_words = numbers.parse(judged, ",")
            values, words = np.fmax(values, other_values), words & other_words
        found = (~np.isnan(values)).sum()
        if request.fitted or request.config.columns:  # it was asked for, so words are reported
            return found > 0 or not words.any()
        return found >= words.sum() and (found > 0 or not chunk.last)  # numbers may yet come

    def cells(position: int) -> Iterator[str]:
        return (cell.as_py() for cell in _sample(columns[position]))

    return assign_roles(layout.names, layout.width, numeric, request, str(chunk.path), cells=cells)


def _sample(cells: pa.Array) -> pa.Array:
    """Some of the filled cells, evenly spaced."""
    filled = numbers.without_nulls(cells).drop_null()
    return filled.take(np.arange(0, len(filled), len(filled) // JUDGED_CELLS + 1))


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
