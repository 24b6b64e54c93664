"""Tables as CSV or Parquet, a batch at a time. Text stays text in both."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy import ndarray

from ..utils.errors import InputError

Columns = Mapping[str, ndarray | pa.Array]  # an array of objects holds texts
Writer = Callable[[Path, Iterable[Columns]], None]

_FORMULA = r"^(\s*[-+=@＋－＝＠]|[\t\r\n])"  # noqa: RUF001 (some spreadsheets take the wide forms)


def write_csv(path: Path, batches: Iterable[Columns]) -> None:
    with path.open("wb") as file:
        for number, batch in enumerate(batches):
            table = _table(batch)
            columns = [_inert(c) if c.type == pa.string() else c for c in table.columns]
            table = pa.table(columns, _inert(pa.array(table.column_names)).to_pylist())
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=not number))


def write_parquet(path: Path, batches: Iterable[Columns]) -> None:
    tables = map(_table, batches)
    first = next(tables)
    with path.open("wb") as file, pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


WRITERS: dict[str, Writer] = {".csv": write_csv, ".parquet": write_parquet}


def writer_for(path: Path) -> Writer:
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"the table goes to a .csv or .parquet file, not to {path}")
    return WRITERS[path.suffix.lower()]


def read_rows(path: Path, rows: int) -> ndarray:
    """The column `row` of a table that was written for an input of so many `rows`."""
    try:
        if writer_for(path) is write_parquet:
            table = pq.read_table(path, columns=["row"])
        else:
            only = pyarrow.csv.ConvertOptions(
                column_types={"row": pa.int64()}, include_columns=["row"]
            )
            table = pyarrow.csv.read_csv(
                path, None, pyarrow.csv.ParseOptions(newlines_in_values=True), only
            )
        found = table["row"].cast(pa.int64()).fill_null(-1).to_numpy()
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"cannot read the column 'row' of {path}: {str(error).splitlines()[0]}"
        ) from None
    if len(found) and not 0 <= found.min() <= found.max() < rows:
        raise InputError(f"{path} lists rows that are not among the result's {rows:,}")
    return found


def coded(texts: Iterable[str], codes: ndarray) -> pa.Array:
    """`texts[codes]`, without a Python object for each row."""
    return pa.array(list(texts), pa.string()).take(codes)


def id_heading(name: str, taken: Iterable[str]) -> str:
    """The IDs' own name, unless the table has a column of that name."""
    return name + "_id" * (name in set(taken))


def _table(batch: Columns) -> pa.Table:
    def column(values: ndarray | pa.Array) -> pa.Array:
        texts = isinstance(values, np.ndarray) and values.dtype == object
        return pa.array(values, pa.string() if texts else None, from_pandas=True)

    return pa.table({name: column(values) for name, values in batch.items()})


def _inert(texts: pa.Array) -> pa.Array:
    """An apostrophe before what a spreadsheet would take for a formula."""
    return pc.replace_substring_regex(texts, _FORMULA, r"'\1")
