"""The checkpoint file. docs/checkpoints.md describes the format."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from .. import __version__
from ..config import Config
from ..search.population import Population, join
from ..search.state import MIGRATION_FIELDS, Search
from ..utils.errors import InputError
from .hdf5 import check_version, new_file, read_group, write_group

FORMAT_VERSION = 1
_COUNTERS = ("generation", "last", "landing")
_POPULATIONS = ("islands", "heard", "emigrants")


@dataclass(frozen=True)
class Origin:
    """The run that a checkpoint belongs to."""

    config: Config
    shape: tuple[int, int]
    digests: tuple[str, ...]  # of the input's values: one for each share
    block_rows: int


@dataclass(frozen=True)
class Checkpoint:
    origin: Origin
    state: Search


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    state = checkpoint.state
    contents: dict[str, Any] = {name: getattr(state, name) for name in _COUNTERS}
    contents |= {
        "peaks": np.array(state.peaks, np.int64),
        "history": np.stack(state.history),
        "migrations": np.array(state.migrations, np.int64).reshape(-1, len(MIGRATION_FIELDS)),
    }
    for name in _POPULATIONS:
        parts = getattr(state, name)
        contents[name] = {"sizes": [len(part) for part in parts], **vars(join(parts))}
    with new_file(path) as file:
        file.attrs.update(
            checkpoint_version=FORMAT_VERSION,
            package_version=__version__,
            origin=json.dumps(asdict(checkpoint.origin)),
        )
        write_group(file, contents)


def decode_checkpoint(source: BinaryIO, path: Path) -> Checkpoint:
    try:
        with h5py.File(source, "r") as file:
            check_version("checkpoint", file.attrs["checkpoint_version"], FORMAT_VERSION)
            origin, stored = json.loads(file.attrs["origin"]), read_group(file)
        generation, last, landing = (int(stored[name]) for name in _COUNTERS)
        islands, heard, emigrants = (_parts(stored[name]) for name in _POPULATIONS)
        course = list(stored["history"]), stored["migrations"].tolist()
        peaks, (rows, columns) = stored["peaks"].tolist(), origin["shape"]
        config, digests = Config(**origin["config"]), tuple(origin["digests"])
        return Checkpoint(
            Origin(config, (rows, columns), digests, origin["block_rows"]),
            Search(generation, last, landing, peaks, islands, heard, emigrants, *course),
        )
    except (OSError, KeyError):
        raise InputError(f"cannot resume from {path}: it is not a whole checkpoint") from None


def _parts(stored: dict[str, Any]) -> list[Population]:
    sizes = stored.pop("sizes")
    everyone = Population(**stored)
    return [everyone[end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
