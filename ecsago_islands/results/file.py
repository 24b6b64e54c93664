"""The HDF5 result file. docs/result-file.md describes the format."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np

from .. import __version__
from ..config import Config
from ..data.preparation import SKIPPED, Preparation
from ..errors import InputError
from ..niches.model import Labelling, Model
from .hdf5 import TEXT, check_version, read_group, write_group
from .result import Result

FORMAT_VERSION = 1
BYTES_PER_ROW = 8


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


def read_result(path: Path) -> tuple[Result, Labelling]:
    try:
        with path.open("rb") as source:
            return decode_result(source)
    except (OSError, KeyError) as error:
        reason = getattr(error, "strerror", None) or f"it is not a whole result file ({error})"
        raise InputError(f"cannot read {path}: {reason}") from None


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
            "columns": np.array(result.names, TEXT),
            "model": vars(model),
        },
        "history": {**result.history, "operators": np.array(result.operators, TEXT)},
        "migrations": result.migrations,
        "timings": {stage: seconds[0].sum() for stage, seconds in result.timings.items()},
        "rank_timings": result.timings,
    }
    file.attrs.update(
        format_version=FORMAT_VERSION,
        package_version=__version__,
        config=json.dumps(asdict(result.config)),
        seed=result.config.seed,
        ranks=len(result.devices),
        devices=np.array(result.devices, TEXT),
        input=result.source.encode(errors="replace").decode(),
    )
    write_group(file, contents)


def decode_result(source: BinaryIO) -> tuple[Result, Labelling]:
    with h5py.File(source, "r") as file:
        attributes = dict(file.attrs)
        check_version("result", attributes["format_version"], FORMAT_VERSION)
        stored = read_group(file)
    preparation, history = stored["preparation"], stored["history"]
    result = Result(
        config=Config(**json.loads(attributes["config"])),
        source=attributes["input"],
        names=tuple(preparation.pop("columns")),
        devices=tuple(attributes["devices"]),
        rows=len(stored["labels"]),
        skipped=int(np.count_nonzero(stored["labels"] == SKIPPED)),
        centers=stored["clusters"]["centers"],
        sizes=stored["clusters"]["sizes"],
        model=Model(**preparation.pop("model")),
        preparation=Preparation(**preparation),
        operators=tuple(history.pop("operators")),
        history=history,
        migrations=stored["migrations"],
        timings=stored["rank_timings"],
    )
    return result, Labelling(stored["labels"], stored["membership"])


def result_source(path: Path) -> str | None:
    """The input that the result at `path` came from, or None if that is no result."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return file.attrs.get("input")
    except OSError:
        return None
