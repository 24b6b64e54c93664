"""The checkpoint file. docs/result-file.md describes the format."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ... import __version__
from ...config import Config
from ...search.evolution import MIGRATION_DELAY
from ...search.population import Population, join
from ...search.state import MIGRATION_FIELDS, SearchState
from ..storage.atomic import Draft
from ..storage.checksums import seal, with_checksums
from ..storage.hdf5 import output_stream, write_group
from ..storage.stored_file import Format, read_stored, refusing_damage
from ..storage.validation import TINIEST, Rule, check_arrays, require
from .stages import Stages

# The file's names, and the fields that they hold.
_COUNTERS = {"generation": "generation", "last": "last", "landing": "arrival"}
_POPULATIONS = {"islands": "islands", "heard": "archives", "emigrants": "emigrants"}
_INDIVIDUALS = {name: name for name in ("centers", "sigma2", "fitness", "radius2", "rates")}
_INDIVIDUALS["mass"] = "neighbors"
_LOGS = ("peaks", "history", "migrations")
_GROUPS = (*_COUNTERS, *_POPULATIONS, *_LOGS, "stages")
FORMAT = Format("checkpoint", "checkpoint_version", 3, _GROUPS)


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
    stages: Stages = field(default_factory=dict)  # that were finished after the search
    code: str = ""  # the digest of the code that made those


def write_checkpoint(checkpoint: Checkpoint, draft: Draft) -> None:
    state = checkpoint.state
    contents: dict[str, Any] = {name: getattr(state, own) for name, own in _COUNTERS.items()}
    contents |= {
        "peaks": np.array(state.peaks, np.int64),
        "history": np.stack(state.history),
        "migrations": state.migration_table(),
    }
    for name, own in _POPULATIONS.items():
        contents[name] = _contents(getattr(state, own))
    if checkpoint.stages:
        contents["stages"] = {
            name: {str(place): message for place, message in enumerate(messages)}
            for name, messages in checkpoint.stages.items()
        }
    attributes = {
        FORMAT.version_name: FORMAT.version,
        "package_version": __version__,
        "code": checkpoint.code,
        "origin": json.dumps(asdict(checkpoint.origin)),
    }
    with draft.writing() as scratch, output_stream(scratch) as stream:
        with h5py.File(stream, "w") as file:
            file.attrs.update(with_checksums(attributes, contents, {}))
            write_group(file, contents)
        seal(stream)


def read_checkpoint(path: Path) -> Checkpoint:
    with refusing_damage(f"resume from {path}", FORMAT):
        stored = read_stored(path, FORMAT)
        run, contents = json.loads(stored.attributes["origin"]), stored.contents
        (rows, columns), config = run["shape"], Config(**run["config"])
        origin = Origin(config, (rows, columns), tuple(run["digests"]), int(run["block_rows"]))
        _check(contents, origin)
        generation, last, arrival = (int(contents[name]) for name in _COUNTERS)
        islands, archives, emigrants = (_parts(contents[name]) for name in _POPULATIONS)
        peaks, migrations = contents["peaks"].tolist(), contents["migrations"].tolist()
        logs = list(contents["history"]), migrations
        state = SearchState(generation, last, arrival, peaks, islands, archives, emigrants, *logs)
        if "checksums" not in stored.attributes:  # nothing else vouches for the stages
            return Checkpoint(origin, state)
        stages = {
            name: [group[str(place)] for place in range(len(group))]
            for name, group in contents.get("stages", {}).items()
        }
        return Checkpoint(origin, state, stages, stored.attributes.get("code", ""))


def _check(contents: dict[str, Any], origin: Origin) -> None:
    """Raise ValueError unless a search could have reached this state."""
    config = origin.config
    rules = {f"/{name}": Rule("whole", "", 0, 2**31) for name in _COUNTERS} | {
        "/peaks": Rule("whole", "restarts", 0),
        "/history": Rule("real", "generations hosted statistics", 0),
        "/migrations": Rule("whole", "deliveries fields", 0),
    }
    for name in _POPULATIONS:
        rules |= {
            f"/{name}/sizes": Rule("whole", "hosted", 0, 2**31),
            f"/{name}/centers": Rule("real", f"{name} columns"),
            f"/{name}/sigma2": Rule("real", name, TINIEST),
            **{f"/{name}/{n}": Rule("real", name, 0) for n in ("fitness", "mass", "radius2")},
            f"/{name}/rates": Rule("real", f"{name} operators", 0, 1.001),
        }
    require(config.seed is not None, "it lacks its run's seed")
    known = {
        "hosted": config.islands or 0,
        "columns": config.components or origin.shape[1],
        "fields": len(MIGRATION_FIELDS),
    }
    lengths = check_arrays(contents, rules, **known)
    for name in _POPULATIONS:
        sizes, rates = contents[name]["sizes"], contents[name]["rates"]
        require(sizes.sum() == lengths[name], f"/{name}/sizes do not add up to its individuals")
        require(np.allclose(rates.sum(axis=1), 1), f"/{name}/rates do not add up to 1")
    sizes = contents["islands"]["sizes"]
    require(sizes.min() == sizes.max() > 1, "its islands differ in size, or are empty")

    generation, last, arrival = (contents[name] for name in _COUNTERS)
    in_step = (
        generation <= max(last, arrival) and arrival <= min(generation, last) + MIGRATION_DELAY
    )
    in_step &= config.generations in (None, last) and lengths["generations"] == generation + 1
    require(in_step, "its counts of generations disagree")
    require(lengths["statistics"] == 2 + lengths["operators"], "/history lacks an operator")
    routes = contents["migrations"][:, 1:3]
    require((routes < config.islands).all(), "/migrations name islands that it lacks")


def _contents(parts: list[Population]) -> dict[str, Any]:
    everyone = join(parts)
    arrays = {name: getattr(everyone, own) for name, own in _INDIVIDUALS.items()}
    return {"sizes": [len(part) for part in parts], **arrays}


def _parts(stored: dict[str, Any]) -> list[Population]:
    sizes = stored["sizes"]
    everyone = Population(**{own: stored[name] for name, own in _INDIVIDUALS.items()})
    return [everyone[end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
