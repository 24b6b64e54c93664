"""DataFrames. Their columns are chosen by the rules for files, so no library is imported."""

from typing import Any

from ..config import Config
from ..preprocess.columns import Request, Schema, assign_roles


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and (hasattr(X, "iloc") or hasattr(X, "to_pandas"))


def numeric_part(frame: Any, fitted: Schema | None) -> tuple[Any, Schema]:
    """The columns to cluster by. Names that are only 0, 1, 2... count as none."""
    frame = frame.to_pandas() if hasattr(frame, "to_pandas") else frame
    frame = frame.infer_objects() if any(kind == "O" for kind in frame.dtypes) else frame
    kinds, width = [dtype.kind for dtype in frame.dtypes], frame.shape[1]
    names = [] if list(frame.columns) == list(range(width)) else list(map(str, frame.columns))

    def numeric(position: int) -> bool:
        if kinds[position] != "O" or str(frame.dtypes.iloc[position]) == "category":
            return kinds[position] in "biuf"
        cells = frame.iloc[:, position].dropna()
        return 2 * sum(map(_is_number, cells.iloc[:1000])) > min(len(cells), 1000)

    schema = assign_roles(names, width, numeric, Request(Config(), fitted), "X").schema
    if schema.positions != tuple(range(width)):
        frame = frame.iloc[:, list(schema.positions)]
    return frame, schema


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True
