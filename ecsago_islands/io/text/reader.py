"""Turns the chunks of a text table into numbers."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from ...preprocess.columns import Request, Roles, Schema, assign_roles, listing
from ...preprocess.table import Table, held
from ...utils.errors import InputError
from ...utils.limits import check_room
from . import numbers
from .layout import Layout, find_layout
from .records import Cells, line_of, split, split_plain, without_nulls
from .source import Chunk, chunks

log = logging.getLogger(__name__)

JUDGED_CELLS = 1000  # of a column, in deciding whether it is text


@dataclass
class Strays:
    """The cells of a numeric column that are no numbers."""

    first: str  # what and where
    count: int = 0


def read_text(path: Path, request: Request) -> Table:
    parts, size = [], 0
    for part in text_batches(path, request):
        parts.append(part)
        check_room(size := size + part.values.dtype.itemsize * int(np.prod(part.shape)), path)
    values = np.concatenate([part.values[:] for part in parts])
    ids, truth = (
        held(np.concatenate([getattr(part, role)(0, part.shape[0]) for part in parts]))
        if getattr(parts[0], role)
        else None
        for role in ("ids", "truth")
    )
    table = replace(parts[0], values=values, ids=ids, truth=truth)
    return table if request.config.columns else _without_empty_columns(table)


def text_batches(path: Path, request: Request) -> Iterator[Table]:
    config = request.config
    source = _from_line(chunks(path, config.encoding), (config.skip_rows or 0) + 1)
    if not (first := next(source, None)):
        raise InputError(f"{path} is empty")
    layout = find_layout(first, config, path)
    roles, decimal = None, config.decimal
    strays: dict[int, Strays] = {}
    for chunk in _from_line(chain([first], source), layout.line):
        chunk = _without_footer(chunk, layout, path)
        cells = roles and split_plain(chunk, layout.delimiter, layout.width, roles, decimal)
        cells = cells or split(chunk, layout.delimiter, layout.width, path)
        if not (rows := len(next(iter(cells.values())))):
            continue
        if roles is None:
            roles = _roles(cells, layout, request, path, chunk.last)
            if decimal == "auto":
                decimal = _decimal(cells, roles.schema, chunk, layout, path)
        values = np.empty((len(roles.schema.positions), rows))
        for place, position in enumerate(roles.schema.positions):
            values[place], words = _numbers(cells[position], decimal)
            if words.any() and place not in strays:
                found = _where(cells[position], int(words.argmax()), chunk, layout, path)
                strays[place] = Strays(f"{found}, in column {roles.schema.labels[place]!r},")
                if config.missing == "error":
                    raise InputError(f"{strays[place].first} is not a number")
            if place in strays:
                strays[place].count += int(words.sum())
        ids, truth = (
            None if i is None else held(cells[i].to_numpy(zero_copy_only=False))
            for i in (roles.id, roles.truth)
        )
        yield Table(values.T.copy(), str(path), roles.schema, ids, truth, roles.id_name)
    if roles is None:
        raise InputError(f"{path} has a header but no rows")
    for stray in list(strays.values())[:10]:
        others = f", as do {stray.count - 1:,} more in that column" if stray.count > 1 else ""
        log.warning("%s is not a number, so it counts as missing%s", stray.first, others)


def _from_line(source: Iterator[Chunk], line: int) -> Iterator[Chunk]:
    for chunk in source:
        skipped = max(0, line - chunk.line)
        if rest := chunk.text.split("\n", skipped)[skipped:]:
            yield Chunk(rest[0], chunk.line + skipped, chunk.last)


def _without_footer(chunk: Chunk, layout: Layout, path: Path) -> Chunk:
    """Drop what spreadsheets leave under a table: rows of empty cells, notes and totals."""
    if not chunk.last or layout.width == 1:
        return chunk
    mark = re.escape(layout.delimiter)
    empty = f"[{mark}\\s\x1a]*"
    note = f'("[^"]* [^"]*"|[^{mark}"]* [^{mark}"]*){empty}'
    total = f'(?i)"?(grand )?(totals?|sum|mean|average):?"?{mark}.*'
    text, end = chunk.text, len(chunk.text.rstrip("\n"))
    while end > 0:
        start = text.rfind("\n", 0, end) + 1
        line = text[start:end]
        if not re.fullmatch(empty, line):
            apart = re.fullmatch(empty, text[text.rfind("\n", 0, max(start - 1, 0)) + 1 : start])
            is_note = apart and len(line) < 1000 and re.fullmatch(note, line)
            if not start or not (is_note or (re.match(total, line) and _once(line, text, layout))):
                break
            log.info("skipped %r under the table in %s", line[:40], path)
        end = start - 1
    return replace(chunk, text=text[: max(end, 0)])


def _once(line: str, text: str, layout: Layout) -> bool:
    return text.count("\n" + line.split(layout.delimiter)[0] + layout.delimiter) == 1


def _roles(cells: Cells, layout: Layout, request: Request, path: Path, whole: bool) -> Roles:
    def numeric(position: int) -> bool:
        """A column with nothing in it may yet have numbers, unless this is all of it."""
        present = without_nulls(cells[position]).drop_null()
        judged = present.take(np.arange(0, len(present), len(present) // JUDGED_CELLS + 1))
        if len(judged) and numbers.plain_numbers(judged) is not None:
            return True
        found = np.any(numbers.witnesses(judged), axis=0).sum()
        words = (numbers.parse(judged, ".")[1] & numbers.parse(judged, ",")[1]).sum()
        if request.fitted or request.config.columns:  # it was asked for, so strays are reported
            return found > 0 or not words
        return found >= words and (found > 0 or not whole)

    return assign_roles(layout.names, layout.width, numeric, request, str(path))


def _decimal(cells: Cells, schema: Schema, chunk: Chunk, layout: Layout, path: Path) -> str:
    """The mark that the numbers themselves show to be the decimal one."""
    columns = [cells[position] for position in schema.positions]
    if not any(pc.any(pc.match_substring(c, ",")).as_py() for c in columns):
        return "."
    seen: dict[str, str] = {}
    for column in columns:
        point, comma, either = numbers.witnesses(column)
        either &= pc.match_substring(column, ",").to_numpy(zero_copy_only=False)
        for kind, found in ((".", point), (",", comma), ("either", either)):
            if found.any() and kind not in seen:
                seen[kind] = _where(column, int(found.argmax()), chunk, layout, path)
    if "." in seen and "," in seen:
        problem = f"{seen['.']} has a decimal point, and {seen[',']} a decimal comma"
    elif seen.keys() == {"either"}:
        problem = f"the comma of {seen['either']} may mark decimals or thousands"
    else:
        return "," if "," in seen else "."
    raise InputError(f"{problem}; settle it with --decimal . or --decimal ,")


def _numbers(cells: pa.Array, decimal: str) -> tuple[ndarray, ndarray]:
    plain = decimal == "." or pa.types.is_floating(cells.type)
    if plain and (values := numbers.plain_numbers(cells)) is not None:
        return values, np.zeros(len(values), bool)
    return numbers.parse(without_nulls(cells), decimal)


def _where(cells: pa.Array, row: int, chunk: Chunk, layout: Layout, path: Path) -> str:
    line = line_of(chunk, layout.delimiter, layout.width, row)
    return f"{cells[row].as_py()[:40]!r} on line {line} of {path}"


def _without_empty_columns(table: Table) -> Table:
    schema, kept = table.schema, [not np.isnan(column).all() for column in table.values[:].T]
    if all(kept) or not any(kept):
        return table
    empty = [label for label, keep in zip(schema.labels, kept, strict=True) if not keep]
    log.info("left out for holding no numbers: column %s", listing(empty))
    return replace(table, values=table.values[:][:, kept], chosen=schema.keeping(kept))
