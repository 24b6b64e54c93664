"""DataFrames. Their columns are chosen by the rules for files, so no library is imported."""

from functools import cache, partial
from numbers import Number
from typing import Any

import numpy as np
from numpy import ndarray

from ..config import Config
from ..utils.errors import InputError
from .table.columns import Request, Schema, assign_roles
from .table.vectors import SPARK_DENSE, SPARK_FIELDS, check_lengths

JUDGED_CELLS = 1000  # of a column of objects, in deciding whether it holds numbers
_NUMERIC_CATEGORIES = ("boolean", "integer", "floating", "mixed-integer-float", "decimal")


def is_frame(X: Any) -> bool:
    """One column of vectors counts too."""
    if hasattr(X, "to_frame") and hasattr(X, "iloc"):
        return _first_vector(X) is not None
    return hasattr(X, "columns") and (hasattr(X, "iloc") or hasattr(X, "to_pandas"))


def numeric_part(frame: Any, fitted: Schema | None) -> tuple[Any, Schema]:
    """The columns to cluster by. Names that are only 0, 1, 2... count as none."""
    frame = frame if hasattr(frame, "columns") else frame.to_frame()
    frame = frame.to_pandas() if hasattr(frame, "to_pandas") else frame
    frame = frame.infer_objects() if any(kind == "O" for kind in frame.dtypes) else frame
    dtypes, width = list(frame.dtypes), frame.shape[1]
    names = [] if list(frame.columns) == list(range(width)) else list(map(str, frame.columns))

    def numeric(position: int) -> bool:
        dtype = dtypes[position]
        if hasattr(dtype, "categories"):
            return dtype.categories.inferred_type in _NUMERIC_CATEGORIES
        if dtype.kind != "O" or position in vectors:
            return dtype.kind in "biuf"
        cells = frame.iloc[:, position].dropna().iloc[:JUDGED_CELLS]
        return 2 * sum(map(_is_number, cells)) > len(cells)

    def top(position: int) -> list[Any]:
        return frame.iloc[:, position].dropna().iloc[:JUDGED_CELLS].tolist()

    def empty(position: int) -> bool:
        return bool(empty_at_top[position] and frame.iloc[:, position].isna().all())

    empty_at_top = frame.iloc[:JUDGED_CELLS].isna().all().to_numpy() & (len(frame) > 0)
    first = cache(lambda position: _first_vector(frame.iloc[:, position]))
    objects = [i for i, dtype in enumerate(dtypes) if dtype.kind == "O"]
    vectors = {i: partial(len, first(i)) for i in objects if first(i) is not None}
    request = Request(Config(), fitted)
    roles = assign_roles(names, width, numeric, request, "X", empty, vectors=vectors, cells=top)
    schema = roles.schema
    if any(roles.features.values()):
        parts = [_as_matrix(frame.iloc[:, i], length) for i, length in roles.features.items()]
        return parts[0] if len(parts) == 1 else np.hstack(parts), schema
    if schema.positions != tuple(range(width)):
        frame = frame.iloc[:, list(schema.positions)]
    if any(dtype.kind not in "biuf" for dtype in frame.dtypes):
        frame = frame.apply(_as_floats)
    return frame, schema


def _first_vector(column: Any) -> Any:
    """The first cell with any numbers in it, if the column holds lists or arrays of them."""
    for cell in column.dropna() if column.dtype.kind == "O" else ():
        if not _is_sequence(cell := _unwrapped(cell)):
            break
        if items := [item for item in cell[:JUDGED_CELLS] if item is not None]:
            return cell if all(isinstance(item, Number | np.bool_) for item in items) else None
    return None


def _unwrapped(cell: Any) -> Any:
    """The vector in a cell of shape (1, d), or in one of Spark's dense vectors."""
    if isinstance(cell, dict) and cell.keys() == SPARK_FIELDS and cell["type"] == SPARK_DENSE:
        return cell["values"]
    nested = isinstance(cell, list | tuple) or (isinstance(cell, ndarray) and cell.ndim)
    return cell[0] if nested and len(cell) == 1 and _is_sequence(cell[0]) else cell


def _is_sequence(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or (isinstance(cell, ndarray) and cell.ndim == 1)


def _as_matrix(column: Any, length: int | None) -> ndarray:
    """With a row of NaN for a null vector."""
    if length is None:
        return _as_floats(column).to_numpy(float, na_value=np.nan)[:, None]
    filled = column.notna().to_numpy()
    cells, lengths = list(map(_unwrapped, column.to_numpy()[filled])), np.full(len(column), length)
    lengths[filled] = [len(c) if _is_sequence(c) else np.size(c) for c in cells]
    check_lengths(lengths, length, 0, str(column.name), "X")
    types = {getattr(cell, "dtype", None) for cell in cells}
    dtype = np.float32 if types <= {np.dtype("f2"), np.dtype("f4")} else np.float64
    try:
        rows = np.array(cells, dtype).reshape(len(cells), length)
    except (TypeError, ValueError) as error:
        raise InputError(f"column {column.name!r} of X holds more than numbers: {error}") from None
    if filled.all():
        return rows
    matrix = np.full((len(column), length), np.nan, dtype)
    matrix[filled] = rows
    return matrix


def _as_floats(column: Any) -> Any:
    """Categories, decimals and other objects as floats, with NaN for every kind of null."""
    if column.dtype.kind in "biuf":
        return column
    try:
        return column.astype(object).where(column.notna(), float("nan")).astype(float)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else InputError  # as scikit-learn has it
        raise kind(f"column {column.name!r} of X holds more than numbers: {error}") from None


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True
