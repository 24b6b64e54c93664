"""Arrow's arrays as numbers, vectors and texts."""

from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from ...utils.errors import InputError
from ..arrays import binary_text
from ..table.vectors import SPARK_DENSE, SPARK_FIELDS, check_lengths

_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType
_BINARY = pa.binary(), pa.large_binary(), pa.binary_view()
TEXT = {pa.string(), pa.large_string(), pa.string_view()}


def plain_type(kind: pa.DataType) -> pa.DataType:
    """What a dictionary, a tensor or another extension is made of."""
    kind = getattr(kind, "storage_type", kind)
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def is_numeric(kind: pa.DataType) -> bool:
    return any(test(kind) for test in _NUMERIC)


def element_type(kind: pa.DataType) -> pa.DataType | None:
    """Of a list of numbers, a list of such lists, or Spark's vector. None for other types."""
    if pa.types.is_struct(kind) and {field.name for field in kind} == SPARK_FIELDS:
        kind = kind.field("values").type
    elif isinstance(kind, _LISTS) and isinstance(kind.value_type, _LISTS):
        kind = kind.value_type
    return kind.value_type if isinstance(kind, _LISTS) and is_numeric(kind.value_type) else None


def floats(cells: pa.Array) -> ndarray:
    if pa.types.is_dictionary(cells.type):
        cells = (texts if cells.type.value_type in TEXT else _stored)(cells.dictionary).take(
            cells.indices
        )
    cells = _stored(cells)
    found = cells if pa.types.is_floating(cells.type) else cells.cast(pa.float64(), safe=False)
    return found.to_numpy(zero_copy_only=False)


def first_length(cells: pa.Array) -> int | None:
    """Of the first vector with elements: 0 if that cannot be read, and None if there is none."""
    if cells.null_count == len(cells):
        return None
    odd = _odd_rows(cells := _stored(cells))
    found = _lengths(_lists(cells.filter(pa.array(~odd))), 0)
    if odd.any() and not found[: odd.argmax()].any():
        return 0
    return int(found[found > 0][0]) if found.any() else None


def spread(cells: pa.Array, out: ndarray, first: int, name: str, file: Path) -> None:
    """Write each vector's elements into a row of `out`, and NaN for a null."""
    if cells.null_count == len(cells):
        out[:] = np.nan
        return
    if (odd := _odd_rows(cells := _stored(cells))).any():
        problem = "several vectors, or none; save one plain list to a row"
        if pa.types.is_struct(cells.type):
            problem = "a sparse vector; save the column after Spark's vector_to_array"
        raise InputError(
            f"row {first + odd.argmax() + 1:,} of column {name!r} in {file} holds {problem}"
        )
    cells, length = _lists(cells), out.shape[1]
    check_lengths(_lengths(cells, length), length, first, name, file)
    filled: Any = slice(None)
    if cells.null_count:
        out[:], filled = np.nan, cells.is_valid().to_numpy(zero_copy_only=False)
    out[filled] = floats(cells.flatten()).reshape(-1, length)


def texts(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        return texts(cells.dictionary).take(cells.indices)
    uuids = getattr(cells.type, "extension_name", "") == "arrow.uuid"
    cells = _stored(cells)
    if cells.type not in _BINARY and not pa.types.is_fixed_size_binary(cells.type):
        return cells.cast(pa.string())
    text = (lambda cell: str(UUID(bytes=cell))) if uuids else binary_text
    return pa.array([text(cell) if cell else None for cell in cells.to_pylist()], pa.string())


def _stored(cells: pa.Array) -> pa.Array:
    return getattr(cells, "storage", cells)


def _odd_rows(cells: pa.Array) -> ndarray:
    """Those that hold a sparse vector, or a list of several."""
    if pa.types.is_struct(cells.type):
        return pc.struct_field(cells, "type").fill_null(SPARK_DENSE).to_numpy() != SPARK_DENSE
    if isinstance(cells.type.value_type, _LISTS):
        return _lengths(cells, 1) != 1
    return np.zeros(len(cells), bool)


def _lists(cells: pa.Array) -> pa.Array:
    if pa.types.is_struct(cells.type):
        return pc.struct_field(cells, "values")
    if not isinstance(cells.type.value_type, _LISTS):
        return cells
    filled = cells.is_valid().to_numpy(zero_copy_only=False)
    return cells.flatten().take(pa.array(filled.cumsum() - 1, mask=~filled))


def _lengths(cells: pa.Array, null: int) -> ndarray:
    return pc.list_value_length(cells).fill_null(null).to_numpy()
