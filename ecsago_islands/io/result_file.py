"""The HDF5 result file. docs/result-file.md describes the format."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np

from .. import __version__
from ..config import Config
from ..linking.front.levels import Front
from ..mixture.model import Labelling, Model
from ..preprocess.columns import Schema
from ..preprocess.preparation import Preparation
from ..preprocess.table import Texts
from ..utils.errors import InputError
from .hdf5 import TEXT, check_version, read_group, storable, write_group
from .result import Result

FORMAT_VERSION = 1
BYTES_PER_ROW = 8
ID_BLOCK = 1 << 18
_GROUPS = ("clusters", "preparation", "sample", "history", "migrations", "rank_timings")


def write_result(file: h5py.File, result: Result, labelling: Labelling) -> None:
    write_labels(file, result.rows, [(0, labelling)])
    write_summary(file, result)


def write_labels(file: h5py.File, rows: int, blocks: Iterable[tuple[int, Labelling]]) -> None:
    """Each block is written at its first row, as it comes."""
    labels = file.create_dataset("labels", (rows,), np.int32)
    membership = file.create_dataset("membership", (rows,), np.float32)
    for first, block in blocks:
        place = slice(first, first + len(block.labels))
        labels[place], membership[place] = block.labels, block.membership


def write_ids(file: h5py.File, rows: int, ids: Texts, name: str) -> None:
    dataset = file.create_dataset("ids", (rows,), TEXT)
    dataset.attrs["name"] = name
    for start in range(0, rows, ID_BLOCK):
        stop = min(start + ID_BLOCK, rows)
        dataset[start:stop] = storable(ids(start, stop))


def write_summary(file: h5py.File, result: Result) -> None:
    model, preparation = result.model, result.preparation
    unit2 = preparation.unit**2
    contents = {
        "clusters": {"centers": result.centers, "sizes": result.sizes},
        "prototypes": {
            "centers": preparation.restore(model.centers),
            "sigma2": model.sigma2 * unit2,
            "fitness": model.fitness / unit2,
            "cluster": model.cluster,
        },
        # The prototypes again, unrounded and in prepared coordinates, for predict.
        "preparation": {
            **vars(preparation),
            "columns": np.array(result.schema.names, TEXT),
            "positions": np.array(result.schema.positions, np.int64),
            "width": result.schema.width,
            "model": vars(model),
        },
        "sample": {"rows": result.sample_rows, "labels": result.sample_labels},
        "history": {**result.history, "operators": np.array(result.operators, TEXT)},
        "migrations": result.migrations,
        "timings": {stage: seconds[0].sum() for stage, seconds in result.timings.items()},
        "rank_timings": result.timings,
        **({"front": vars(result.front)} if result.front else {}),
    }
    file.attrs.update(
        format_version=FORMAT_VERSION,
        package_version=__version__,
        config=json.dumps(asdict(result.config)),
        skipped=result.skipped,
        seed=result.config.seed,
        ranks=len(result.devices),
        devices=np.array(result.devices, TEXT),
        input=result.source.encode(errors="replace").decode(),
    )
    write_group(file, contents)


@contextmanager
def open_result(path: Path) -> Iterator[h5py.File]:
    try:
        with path.open("rb") as source, h5py.File(source, "r") as file:
            check_version("result", file.attrs["format_version"], FORMAT_VERSION)
            yield file
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or f"it is not a whole result file ({error})"
        raise InputError(f"cannot read {path}: {reason}") from None


def read_summary(file: h5py.File) -> Result:
    """It reads nothing that grows with the rows."""
    stored = {name: read_group(file[name]) for name in _GROUPS}
    preparation, history = stored["preparation"], stored["history"]
    names, positions, width = (preparation.pop(key) for key in ("columns", "positions", "width"))
    return Result(
        config=Config(**json.loads(file.attrs["config"])),
        source=file.attrs["input"],
        schema=Schema(tuple(names), tuple(positions.tolist()), int(width)),
        devices=tuple(file.attrs["devices"]),
        rows=len(file["labels"]),
        skipped=int(file.attrs["skipped"]),
        centers=stored["clusters"]["centers"],
        sizes=stored["clusters"]["sizes"],
        model=Model(**preparation.pop("model")),
        preparation=Preparation(**preparation),
        sample_rows=stored["sample"]["rows"],
        sample_labels=stored["sample"]["labels"],
        operators=tuple(history.pop("operators")),
        history=history,
        migrations=stored["migrations"],
        timings=stored["rank_timings"],
        front=Front(**read_group(file["front"])) if "front" in file else None,
    )


def read_labelling(file: h5py.File) -> Labelling:
    return Labelling(file["labels"][()], file["membership"][()])


def read_ids(file: h5py.File) -> tuple[np.ndarray, str] | None:
    """The IDs and their column's name, if there are any."""
    return (file["ids"].asstr()[()], file["ids"].attrs["name"]) if "ids" in file else None


def result_source(path: Path) -> str | None:
    """The input that the result at `path` came from, or None if that is no result."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return file.attrs.get("input")
    except OSError:
        return None
