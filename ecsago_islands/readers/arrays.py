"""What the formats that hold arrays have in common: choosing one, and then its columns."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import Any
from uuid import UUID

import h5py
import numpy as np
from numpy import ndarray

from ..utils.errors import EmptyInput, InputError
from .table.columns import Request, assign_roles
from .table.record import Table, Texts
from .table.sparse import SparseRows
from .table.stored import BLOCK_VALUES, StoredRows, Values, as_matrix

log = logging.getLogger(__name__)

CANDIDATES_SHOWN = 30
FIRST_ROWS = 100  # that mostly show a column not to be empty


@dataclass(frozen=True)
class Entry:
    shape: tuple[int, ...]
    dtype: np.dtype
    sparse: bool = False
    frame: bool = False  # a DataFrame in AnnData's obsm

    @property
    def is_matrix(self) -> bool:
        return len(self.shape) > 1 and len(as_matrix(self.shape)) == 2

    @property
    def may_hold_vectors(self) -> bool:
        return self.dtype.hasobject and not h5py.check_string_dtype(self.dtype)


def choose_array(
    entries: Mapping[str, Entry],
    request: Request,
    source: object,
    default: str | None = None,
    how: str = "choose with --dataset from",
) -> str:
    """The wanted array, or else the only table of numbers or vector, or else the `default`."""
    wanted = request.config.dataset and request.config.dataset.strip("/")
    if wanted is None and request.earlier and request.earlier.dataset:
        wanted = next(
            (name for name in entries if name == request.earlier.dataset.strip("/")), None
        )
    numeric = [name for name, entry in entries.items() if entry.dtype.kind in "biuf"]
    matrices = [name for name in numeric if entries[name].is_matrix]
    matrices += [name for name, entry in entries.items() if entry.dtype.names]
    # A vector is no safe choice beside what may be the real rows, in a form that is not read.
    objects = [name for name, entry in entries.items() if entry.may_hold_vectors]
    candidates = matrices or (numeric and numeric + objects) or list(entries)
    if not candidates:
        raise InputError(f"{source} holds no arrays")

    def choice(names: list[str]) -> str:
        return f"{how}: " + ", ".join(f"{n} {entries[n].shape}" for n in names[:CANDIDATES_SHOWN])

    chosen = candidates[0] if wanted is None and len(candidates) == 1 else wanted
    if chosen is None and (chosen := default):
        log.info("using %s of %s; for another, %s", chosen, source, choice(candidates))
    dense = [name for name in candidates if not entries[name].sparse]
    name = chosen or candidates[0]
    if name in entries and entries[name].sparse:
        check_sparse(f"{name} in {source}", request, f", or {choice(dense)}" * bool(dense))
    if chosen is not None and chosen in entries:
        return chosen
    problem = "holds several arrays" if wanted is None else f"has no array {wanted!r}"
    raise InputError(f"{source} {problem}; {choice(candidates)}")


def check_sparse(source: str, request: Request, alternative: str = "") -> None:
    """Sparse rows can always be labelled, but are clustered only by their components."""
    if not (request.config.components or request.fitted):
        raise InputError(
            f"{source} is a sparse matrix; add --components N (n_components in Python) to cluster "
            f"on N principal components, such as 50{alternative}"
        )


def array_table(
    values: Values,
    source: str,
    request: Request,
    names: Sequence[str] = (),
    vector: Callable[[str], Texts | None] = lambda name: None,
) -> Table:
    """`vector` finds a column that is kept beside the array, if there is one of that name."""
    config, fields = request.config, values.dtype.names
    if values.shape[:1] == (0,):
        raise EmptyInput(f"{source} is empty: its shape is {values.shape}")
    if isinstance(values, ndarray):
        values = values.reshape(as_matrix(values.shape))
    if fields and values.shape[1:] != (1,):
        raise InputError(f"{source} has records of shape {values.shape}, not one to a row")
    matrix = None if fields else Table(values, source)  # which checks its type and shape
    id_name = config.id_column or (request.earlier and request.earlier.id_column) or ""
    named = {"id_column": id_name, "truth": config.truth, "describe": config.describe}
    beside = {setting: vector(name) if name else None for setting, name in named.items()}
    taken: dict[str, Any] = {setting: None for setting, texts in beside.items() if texts}
    (ids, truth, described), inside = beside.values(), replace(config, **taken)

    first_rows = cache(lambda: values[:FIRST_ROWS])

    def numeric(position: int) -> bool:
        return not fields or values.dtype[position].kind in "biuf"

    def is_vector(position: int) -> bool:
        kind = values.dtype[position]
        return kind.base.kind in "biuf" and len(kind.shape) > 0 and math.prod(kind.shape[:-1]) == 1

    def cells(position: int) -> list[Any]:
        return first_rows()[fields[position]][:, 0].tolist() if fields else []

    def empty(position: int) -> bool:
        if not fields or values.dtype[position].kind != "f":
            return False
        step = max(1, BLOCK_VALUES // len(fields))
        later = (values[start : start + step] for start in range(0, len(values), step))
        blocks = chain([first_rows()], later)
        return len(values) > 0 and all(np.isnan(block[fields[position]]).all() for block in blocks)

    def column(position: int | None) -> Texts | None:
        if position is None:
            return None
        if fields:
            return lambda start, stop: as_texts(values[start:stop][fields[position]].ravel())
        if isinstance(values, SparseRows):
            return lambda start, stop: as_texts(values[start:stop][:, [position]].toarray().ravel())
        return lambda start, stop: as_texts(values[start:stop][:, position])

    width = len(fields) if fields else values.shape[1]
    request = replace(request, config=inside)
    vectors = {
        i: partial(math.prod, values.dtype[i].shape)
        for i in range(len(fields or ()))
        if is_vector(i)
    }
    roles = assign_roles(
        fields or names, width, numeric, request, source, empty, vectors=vectors, cells=cells
    )
    positions = roles.schema.positions

    def read(start: int, stop: int) -> ndarray:
        block = values[start:stop]
        if fields:
            parts = [block[fields[i]].reshape(len(block), -1) for i in roles.features]
            return np.hstack(parts, dtype=np.float64)
        return block[:, places] if isinstance(values, SparseRows) else block.take(places, axis=1)

    shape, places = (len(values), len(positions)), np.array(positions)
    rows = StoredRows(read, shape, values.dtype if matrix else np.dtype("f8"))
    if isinstance(values, SparseRows):
        rows = replace(values, read=read, shape=shape)
    return Table(
        values if matrix and positions == tuple(range(width)) else rows,
        source,
        roles.schema,
        ids or column(roles.id),
        truth or column(roles.truth),
        id_name if ids else roles.id_name,
        described=described or column(roles.described),
    )


def as_texts(cells: ndarray) -> ndarray:
    if cells.dtype.kind == "f":  # a column of whole numbers in a matrix of floats
        exact = (np.abs(cells) < 2**53) & (cells == np.floor(cells))
        texts = np.where(
            exact, np.where(exact, cells, 0).astype(np.int64).astype(str), cells.astype(str)
        )
        return np.where(np.isnan(cells), "", texts).astype(object)
    items = cells.tolist()
    if cells.dtype.kind == "V":
        return np.array([binary_text(i) if type(i) is bytes else str(i) for i in items], object)
    return np.array(
        [i.decode(errors="replace") if type(i) is bytes else str(i) for i in items], object
    )


def binary_text(cell: bytes) -> str:
    """Text if it is that, or else a UUID or hexadecimal digits, so that no two IDs become one."""
    if len(cell) == 16 and not (cell.isascii() and cell.decode().isprintable()):
        return str(UUID(bytes=cell))
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell.hex()
