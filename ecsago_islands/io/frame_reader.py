"""DataFrames. Their columns are chosen by the rules for files, so no library is imported."""

from typing import Any

from ..config import Config
from ..preprocess.columns import Request, Schema, assign_roles
from ..utils.errors import InputError

JUDGED_CELLS = 1000  # of a column of objects, in deciding whether it holds numbers
_NUMERIC_CATEGORIES = ("boolean", "integer", "floating", "mixed-integer-float", "decimal")


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and (hasattr(X, "iloc") or hasattr(X, "to_pandas"))


def numeric_part(frame: Any, fitted: Schema | None) -> tuple[Any, Schema]:
    """The columns to cluster by. Names that are only 0, 1, 2... count as none."""
    frame = frame.to_pandas() if hasattr(frame, "to_pandas") else frame
    frame = frame.infer_objects() if any(kind == "O" for kind in frame.dtypes) else frame
    dtypes, width = list(frame.dtypes), frame.shape[1]
    names = [] if list(frame.columns) == list(range(width)) else list(map(str, frame.columns))

    def numeric(position: int) -> bool:
        dtype = dtypes[position]
        if hasattr(dtype, "categories"):
            return dtype.categories.inferred_type in _NUMERIC_CATEGORIES
        if dtype.kind != "O":
            return dtype.kind in "biuf"
        cells = frame.iloc[:, position].dropna().iloc[:JUDGED_CELLS]
        return 2 * sum(map(_is_number, cells)) > len(cells)

    def empty(position: int) -> bool:
        return bool(empty_at_top[position] and frame.iloc[:, position].isna().all())

    empty_at_top = frame.iloc[:JUDGED_CELLS].isna().all().to_numpy() & (len(frame) > 0)
    schema = assign_roles(names, width, numeric, Request(Config(), fitted), "X", empty).schema
    if schema.positions != tuple(range(width)):
        frame = frame.iloc[:, list(schema.positions)]
    if any(dtype.kind not in "biuf" for dtype in frame.dtypes):
        frame = frame.apply(_as_floats)
    return frame, schema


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
