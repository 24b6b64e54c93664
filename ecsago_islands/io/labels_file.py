"""The files that `predict` writes, a batch at a time."""

from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy import ndarray

from .hdf5 import TEXT, check_written, output_stream, storable

Batch = dict[str, ndarray]  # "labels", "membership", and perhaps "ids"

CHUNK_ROWS = 1 << 13
_FORMULA = r"^(\s*[-+=@＋－＝＠]|[\t\r\n])"  # noqa: RUF001 (some spreadsheets take the wide forms)


def write_hdf5(path: Path, batches: Iterable[Batch], id_name: str) -> None:
    with output_stream(path) as stream, h5py.File(stream, "w") as file:
        for batch in batches:
            for name, values in batch.items():
                if name not in file:
                    dtype = TEXT if name == "ids" else values.dtype
                    file.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(CHUNK_ROWS,))
                done = len(file[name])
                file[name].resize((done + len(values),))
                file[name][done:] = storable(values) if name == "ids" else values
            check_written(stream)
        if "ids" in file:
            file["ids"].attrs["name"] = id_name


def write_csv(path: Path, batches: Iterable[Batch], id_name: str) -> None:
    heading = _inert([id_name + "_id" * (id_name in ("label", "membership"))])[0].as_py()
    with path.open("wb") as file:
        for number, batch in enumerate(batches):
            columns = {heading: _inert(batch["ids"])} if "ids" in batch else {}
            columns |= {"label": batch["labels"], "membership": np.round(batch["membership"], 4)}
            options = pyarrow.csv.WriteOptions(include_header=not number)
            pyarrow.csv.write_csv(pa.table(columns), file, options)


def _inert(texts: Iterable[str]) -> pa.Array:
    """An apostrophe before what a spreadsheet would take for a formula."""
    return pc.replace_substring_regex(pa.array(texts, pa.string()), _FORMULA, r"'\1")
