"""What the formats that hold arrays have in common: choosing one, and then its columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
from numpy import ndarray

from ..preprocess.columns import Request, assign_roles
from ..preprocess.stored import BLOCK_VALUES, StoredRows, Values, as_matrix
from ..preprocess.table import Table, Texts
from ..utils.errors import InputError

CANDIDATES_SHOWN = 30
FIRST_ROWS = 100  # that mostly show a column not to be empty


@dataclass(frozen=True)
class Entry:
    shape: tuple[int, ...]
    dtype: np.dtype
    sparse: bool = False


def choose_array(entries: Mapping[str, Entry], request: Request, path: Path) -> str:
    """The wanted array, or else the file's only table of numbers, or else its only vector."""
    wanted = request.config.dataset and request.config.dataset.strip("/")
    if wanted is None and request.earlier and request.earlier.dataset:
        wanted = next(
            (name for name in entries if name == request.earlier.dataset.strip("/")), None
        )
    numeric = [name for name, entry in entries.items() if entry.dtype.kind in "biuf"]
    matrices = [name for name in numeric if len(entries[name].shape) == 2]
    matrices += [name for name, entry in entries.items() if entry.dtype.names]
    candidates = matrices or numeric or list(entries)
    if not candidates:
        raise InputError(f"{path} holds no arrays")
    chosen = candidates[0] if wanted is None and len(candidates) == 1 else wanted
    if chosen is not None and chosen in entries and not entries[chosen].sparse:
        return chosen
    dense = [f"{name} {entries[name].shape}" for name in candidates if not entries[name].sparse]
    choice = f"choose with --dataset from: {', '.join(dense[:CANDIDATES_SHOWN])}"
    if chosen in entries or not dense:
        raise sparse_error(f"{chosen or candidates[0]} in {path}", f", or {choice}" * bool(dense))
    problem = "holds several arrays" if wanted is None else f"has no array {wanted!r}"
    raise InputError(f"{path} {problem}; {choice}")


def sparse_error(source: str, alternative: str = "") -> InputError:
    return InputError(
        f"{source} is a sparse matrix; reduce it to dense columns, such as by PCA{alternative}"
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
    if isinstance(values, ndarray):
        values = values.reshape(as_matrix(values.shape))
    if fields and values.shape[1:] != (1,):
        raise InputError(f"{source} has records of shape {values.shape}, not one to a row")
    matrix = None if fields else Table(values, source)  # which checks its type and shape
    id_name = config.id_column or (request.earlier and request.earlier.id_column) or ""
    ids, truth = (vector(name) if name else None for name in (id_name, config.truth))
    inside = replace(
        config, id_column=None if ids else config.id_column, truth=None if truth else config.truth
    )

    first_rows = cache(lambda: values[:FIRST_ROWS])

    def numeric(position: int) -> bool:
        return not fields or values.dtype[position].kind in "biuf"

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
        return lambda start, stop: as_texts(values[start:stop][:, position])

    width = len(fields) if fields else values.shape[1]
    request = replace(request, config=inside)
    roles = assign_roles(fields or names, width, numeric, request, source, empty)
    positions = roles.schema.positions

    def read(start: int, stop: int) -> ndarray:
        block = values[start:stop]
        if fields:
            return np.hstack([block[fields[i]] for i in positions], dtype=np.float64)
        return block.take(positions, axis=1)

    rows = StoredRows(
        read, (len(values), len(positions)), values.dtype if matrix else np.dtype("f8")
    )
    return Table(
        values if matrix and positions == tuple(range(width)) else rows,
        source,
        roles.schema,
        ids or column(roles.id),
        truth or column(roles.truth),
        id_name if ids else roles.id_name,
    )


def as_texts(cells: ndarray) -> ndarray:
    if cells.dtype.kind == "f":  # a column of whole numbers in a matrix of floats
        exact = (np.abs(cells) < 2**53) & (cells == np.floor(cells))
        texts = np.where(
            exact, np.where(exact, cells, 0).astype(np.int64).astype(str), cells.astype(str)
        )
        return np.where(np.isnan(cells), "", texts).astype(object)
    items = cells.tolist()
    return np.array(
        [i.decode(errors="replace") if type(i) is bytes else str(i) for i in items], object
    )
