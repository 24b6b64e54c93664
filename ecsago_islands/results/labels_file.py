"""The files that `predict` writes, a batch at a time."""

from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np
from numpy import ndarray

from .storage.hdf5 import TEXT, check_written, output_stream, storable
from .tables import Columns, id_heading, write_csv, writer_for

# "labels" and "membership", and perhaps "ids", "source", "outlier_scores" and "name".
Batch = dict[str, ndarray]

CHUNK_ROWS = 1 << 13
CSV_DECIMALS = 4
_HEADINGS = {"labels": "label", "membership": "membership", "source": "source"}
_HEADINGS |= {"outlier_scores": "outlier_score", "name": "name"}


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


def write_table(path: Path, batches: Iterable[Batch], id_name: str, like: Path) -> None:
    """In the format that the suffix of `like` names."""
    write = writer_for(like)

    def columns(batch: Batch) -> Columns:
        found = {heading: batch[name] for name, heading in _HEADINGS.items() if name in batch}
        if write is write_csv:
            found |= {n: np.round(a, CSV_DECIMALS) for n, a in found.items() if a.dtype.kind == "f"}
        return ({id_heading(id_name, found): batch["ids"]} if "ids" in batch else {}) | found

    write(path, map(columns, batches))
