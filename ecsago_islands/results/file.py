"""The HDF5 result file. docs/result-file.md describes the format."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from .. import __version__
from ..config import Config
from ..data.preparation import Preparation
from ..errors import InputError
from ..niches.model import Model
from .atomic import atomically
from .result import Result

FORMAT_VERSION = 1
_TEXT = h5py.string_dtype()


def write_result(result: Result, path: Path) -> None:
    # Through a Python file, a full disk is an ordinary OSError, and HDF5 takes no locks.
    with atomically(path) as scratch, scratch.open("wb+") as target:
        encode_result(result, target)


def read_result(path: Path) -> Result:
    try:
        with path.open("rb") as source:
            return decode_result(source)
    except (OSError, KeyError) as error:
        reason = getattr(error, "strerror", None) or f"it is not a whole result file ({error})"
        raise InputError(f"cannot read {path}: {reason}") from None


def encode_result(result: Result, target: BinaryIO) -> None:
    model, preparation = result.model, result.preparation
    unit2 = preparation.unit**2
    contents = {
        "labels": result.labels,
        "membership": result.membership,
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
            "columns": np.array(result.names, _TEXT),
            "model": vars(model),
        },
        "history": {**result.history, "operators": np.array(result.operators, _TEXT)},
        "migrations": result.migrations,
        "timings": result.timings,
    }
    with h5py.File(target, "w") as file:
        file.attrs.update(
            format_version=FORMAT_VERSION,
            package_version=__version__,
            config=json.dumps(asdict(result.config)),
            seed=result.config.seed,
            ranks=len(result.devices),
            devices=np.array(result.devices, _TEXT),
            input=result.source.encode(errors="replace").decode(),
        )
        _write_group(file, contents)


def decode_result(source: BinaryIO) -> Result:
    with h5py.File(source, "r") as file:
        attributes = dict(file.attrs)
        if attributes["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"the result has format version {attributes['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}; upgrade ecsago-islands"
            )
        stored = _read_group(file)
    preparation, history = stored["preparation"], stored["history"]
    return Result(
        config=Config(**json.loads(attributes["config"])),
        source=attributes["input"],
        names=tuple(preparation.pop("columns")),
        devices=tuple(attributes["devices"]),
        labels=stored["labels"],
        membership=stored["membership"],
        centers=stored["clusters"]["centers"],
        sizes=stored["clusters"]["sizes"],
        model=Model(**preparation.pop("model")),
        preparation=Preparation(**preparation),
        operators=tuple(history.pop("operators")),
        history=history,
        migrations=stored["migrations"],
        timings=stored["timings"],
    )


def result_source(path: Path) -> str | None:
    """The input that the result at `path` came from, or None if that is no result."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return file.attrs.get("input")
    except OSError:
        return None


def _write_group(group: h5py.Group, contents: Mapping[str, Any]) -> None:
    for name, value in contents.items():
        if isinstance(value, Mapping):
            _write_group(group.create_group(name, track_order=True), value)
        else:
            group[name] = value


def _read_group(group: h5py.Group) -> dict[str, Any]:
    contents = {}
    for name, node in group.items():
        if isinstance(node, h5py.Group):
            contents[name] = _read_group(node)
        else:
            contents[name] = (node.asstr() if h5py.check_string_dtype(node.dtype) else node)[()]
    return contents
