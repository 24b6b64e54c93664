"""The files that `predict` writes, a batch at a time."""

from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy import ndarray

from .hdf5 import TEXT, check_written, output_stream, storable

Batch = dict[
    str, ndarray
]  # "labels", "membership", and perhaps "ids", "source" and "outlier_scores"

CHUNK_ROWS = 1 << 13
_FORMULA = r"^(\s*[-+=@＋－＝＠]|[\t\r\n])"  # noqa: RUF001 (some spreadsheets take the wide forms)


def write_hdf5(path: Path, batches: Iterable[Batch], id_name: str) -> None:
    with output_stream(path) as stream, h5py.File(stream, "w") as file:
        for batch in batches:
            for name, values in batch.items():
                text = values.dtype == object
                if name not in file:
                    dtype = TEXT if text else values.dtype
                    file.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(CHUNK_ROWS,))
                done = len(file[name])
                file[name].resize((done + len(values),))
                file[name][done:] = storable(values) if text else values
            check_written(stream)
        if "ids" in file:
            file["ids"].attrs["name"] = id_name


def write_csv(path: Path, batches: Iterable[Batch], id_name: str) -> None:
    with path.open("wb") as file:
        for number, batch in enumerate(batches):
            rounded = batch | {n: np.round(a, 4) for n, a in batch.items() if a.dtype.kind == "f"}
            options = pyarrow.csv.WriteOptions(include_header=not number)
            pyarrow.csv.write_csv(_columns(rounded, id_name, _inert), file, options)


def write_parquet(path: Path, batches: Iterable[Batch], id_name: str) -> None:
    tables = (_columns(batch, id_name, _exact) for batch in batches)
    first = next(tables)
    with path.open("wb") as file, pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _columns(batch: Batch, id_name: str, text: Callable[[Iterable[str]], pa.Array]) -> pa.Table:
    columns = {"label": batch["labels"], "membership": batch["membership"]}
    columns |= {"source": text(batch["source"])} if "source" in batch else {}
    columns |= {"outlier_score": batch["outlier_scores"]} if "outlier_scores" in batch else {}
    heading = text([id_name + "_id" * (id_name in columns)])[0].as_py()
    return pa.table(({heading: text(batch["ids"])} if "ids" in batch else {}) | columns)


def _exact(texts: Iterable[str]) -> pa.Array:
    return pa.array(texts, pa.string())


def _inert(texts: Iterable[str]) -> pa.Array:
    """An apostrophe before what a spreadsheet would take for a formula."""
    return pc.replace_substring_regex(_exact(texts), _FORMULA, r"'\1")
