"""Chooses the columns of one Parquet or Arrow file, or of several that make one table."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache, partial
from itertools import compress, islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...utils.errors import InputError
from ...utils.limits import check_shape
from ..arrays import FIRST_ROWS
from ..formats import warn_of_empty
from ..table.columns import Request, assign_roles
from ..table.record import Table, Texts, sources_of
from .cells import TEXT, element_type, first_length, floats, is_numeric, plain_type
from .groups import Keys, RowGroups
from .parts import open_part

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


def read_arrow(folders: Mapping[Path, Path], kind: str, source: str, request: Request) -> Table:
    """`folders` gives each file's, as far as their names may hold keys."""
    parts = {file: open_part(file, kind) for file in folders}
    rows = np.array([sum(part.group_rows) for part in parts.values()], np.int64)
    files = dict(compress(parts.items(), rows)) or parts  # an empty part may have any columns
    if len(files) < len(parts):
        warn_of_empty([file for file in parts if file not in files])
    found = {file: _keys(folders[file]) for file in files}
    key_names = dict.fromkeys(name for keys in found.values() for name in keys)
    groups = RowGroups(files, {file: {**key_names, **keys} for file, keys in found.items()}, source)
    schemas = [_with_keys(part.schema, list(key_names)) for part in files.values()]
    names, first = schemas[0].names, next(iter(files))
    by_name = bool(request.config.columns or (request.fitted and request.fitted.names))
    partly: dict[str, str] = {}  # the columns that some files lack, each with its error
    for file, schema in zip(files, schemas, strict=True):
        if len(set(schema.names)) < len(schema):
            raise InputError(f"{file} has two columns of one name")
        for name in sorted(set(schema.names) ^ set(names)):
            partly.setdefault(name, f"{file} and {first} differ: only one has column {name!r}")
    if partly and not by_name:
        raise InputError(f"{next(iter(partly.values()))}. Give the shared ones to --columns")
    shared = [i for i, name in enumerate(names) if name not in partly]
    check_shape((groups.rows, len(names)), source)

    @cache
    def types(position: int) -> set[pa.DataType]:
        if names[position] in partly:
            raise InputError(partly[names[position]])
        return {plain_type(schema.field(names[position]).type) for schema in schemas} - {pa.null()}

    @cache
    def filled_at_top() -> set[str]:
        columns = [names[i] for i in shared if any(map(is_numeric, types(i)))]
        tops = islice(groups.scan(columns, FIRST_ROWS), 1)
        return {name for top in tops for name in columns if not _all_null(top[name])}

    def empty(position: int) -> bool:
        name = names[position]
        if not groups.rows or name in filled_at_top():
            return False
        return all(map(_all_null, groups.whole(name)))

    def numeric(position: int) -> bool:
        kinds = set(map(is_numeric, types(position)))
        if len(kinds) > 1:
            raise InputError(f"column {names[position]!r} is numeric in only some of {source}")
        if by_name and kinds and types(position) <= TEXT:  # numbers that were stored as text
            return all(map(_holds_numbers, groups.whole(names[position])))
        return kinds == {True}

    @cache
    def length(position: int) -> int:
        """Of the first vector that has elements."""
        if not all(map(_is_vector, types(position))):
            raise InputError(f"column {names[position]!r} holds vectors in only some of {source}")
        found = map(first_length, groups.whole(names[position], FIRST_ROWS))
        return next((length for length in found if length is not None), 0)

    def cells(position: int) -> Iterator[Any]:
        if all(map(pa.types.is_primitive, types(position))):
            return iter(())
        tops = groups.whole(names[position], FIRST_ROWS)
        filled = (getattr(top, "storage", top) for top in tops if top.null_count < len(top))
        return (cell.as_py() for top in filled for cell in top)

    def texts(position: int | None) -> Texts | None:
        if position is not None and any(map(pa.types.is_nested, types(position))):
            raise InputError(f"column {names[position]!r} of {source} holds lists or records")
        return None if position is None else groups.texts(names[position])

    spare = dict.fromkeys(_index_columns(schemas[0]), "the pandas index")
    spare |= dict.fromkeys(range(len(files[first].schema), len(names)), "keys in folder names")
    vectors = {i: partial(length, i) for i in shared if any(map(_is_vector, types(i)))}
    roles = assign_roles(
        names,
        len(names),
        numeric,
        request,
        source,
        empty,
        spare=spare,
        vectors=vectors,
        cells=cells,
    )
    kinds = {element_type(t) if _is_vector(t) else t for i in roles.features for t in types(i)}
    dtype = np.float32 if kinds <= {pa.float16(), pa.float32(), pa.null()} else np.float64
    return Table(
        groups.numbers({names[i]: size for i, size in roles.features.items()}, dtype),
        source,
        roles.schema,
        texts(roles.id),
        texts(roles.truth),
        roles.id_name,
        sources=sources_of(list(parts), rows),
        described=texts(roles.described),
    )


def _keys(folders: Path) -> Keys:
    """As Hive, Spark and Arrow write them: name=value."""
    pairs = (map(unquote, part.split("=", 1)) for part in folders.parts if "=" in part[1:])
    return {name: None if text == _NULL_KEY else text for name, text in pairs}


def _with_keys(schema: pa.Schema, keys: list[str]) -> pa.Schema:
    added = [pa.field(name, pa.string()) for name in keys if name not in schema.names]
    return pa.schema([*schema, *added], schema.metadata)


def _index_columns(schema: pa.Schema) -> list[int]:
    """Where pandas has stored a DataFrame's index."""
    stored = json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", [])
    names = enumerate(schema.names)
    return [i for i, name in names if name in stored or _PANDAS_INDEX.fullmatch(name)]


def _all_null(cells: pa.Array) -> bool:
    return pc.all(cells.is_null(nan_is_null=True), min_count=0).as_py()


def _holds_numbers(cells: pa.Array) -> bool:
    try:
        floats(cells)
    except pa.ArrowInvalid:
        return False
    return True


def _is_vector(kind: pa.DataType) -> bool:
    return element_type(kind) is not None
