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
from ..search.state import SearchState
from ..utils.errors import InputError
from .hdf5 import check_version, new_file, read_group, write_group

FORMAT_VERSION = 1
# The file's names, and the fields that they hold.
_COUNTERS = {"generation": "generation", "last": "last", "landing": "arrival"}
_POPULATIONS = {"islands": "islands", "heard": "archives", "emigrants": "emigrants"}
_INDIVIDUALS = {name: name for name in ("centers", "sigma2", "fitness", "radius2", "rates")}
_INDIVIDUALS["mass"] = "neighbors"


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
    state: SearchState


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    state = checkpoint.state
    contents: dict[str, Any] = {name: getattr(state, field) for name, field in _COUNTERS.items()}
    contents |= {
        "peaks": np.array(state.peaks, np.int64),
        "history": np.stack(state.history),
        "migrations": state.migration_table(),
    }
    for name, field in _POPULATIONS.items():
        contents[name] = _contents(getattr(state, field))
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
        generation, last, arrival = (int(stored[name]) for name in _COUNTERS)
        islands, archives, emigrants = (_parts(stored[name]) for name in _POPULATIONS)
        logs = list(stored["history"]), stored["migrations"].tolist()
        peaks, (rows, columns) = stored["peaks"].tolist(), origin["shape"]
        config, digests = Config(**origin["config"]), tuple(origin["digests"])
        return Checkpoint(
            Origin(config, (rows, columns), digests, origin["block_rows"]),
            SearchState(generation, last, arrival, peaks, islands, archives, emigrants, *logs),
        )
    except (OSError, KeyError):
        raise InputError(f"cannot resume from {path}: it is not a whole checkpoint") from None


def _contents(parts: list[Population]) -> dict[str, Any]:
    everyone = join(parts)
    arrays = {name: getattr(everyone, field) for name, field in _INDIVIDUALS.items()}
    return {"sizes": [len(part) for part in parts], **arrays}


def _parts(stored: dict[str, Any]) -> list[Population]:
    sizes = stored["sizes"]
    everyone = Population(**{field: stored[name] for name, field in _INDIVIDUALS.items()})
    return [everyone[end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
