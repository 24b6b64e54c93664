"""The parts of the HDF5 result file, and reading it. docs/result-file.md describes the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..config import Config
from ..mixture.model import BaseModel, Labelling, Model
from ..preprocess.preparation import Preparation
from ..preprocess.principal import PrincipalAxes
from ..readers.table.columns import Schema
from ..readers.table.record import Sources
from ..tree.levels import Levels
from ..tree.model import TreeModel
from ..utils.errors import InputError
from .model_file import model_from, tree_from
from .old_formats.levels import OldLevels
from .record import Result
from .result_checks import check_result, check_rows, check_stored, has_tree
from .storage.stored_file import Format, Stored, read_stored, refusing_damage

_GROUPS = (
    *("clusters", "prototypes", "preparation", "front", "sample", "sources", "annotations"),
    *("input", "edits", "tree", "descent", "history", "migrations", "timings", "rank_timings"),
)
PER_ROW = {
    "labels": np.int32,
    "membership": np.float32,
    "leaves": np.int32,
    "outlier_scores": np.float32,
}
FORMAT = Format("result file", "format_version", 4, _GROUPS, (*PER_ROW, "ids"))
BYTES_PER_ROW = 16


@dataclass(frozen=True)
class Contents:
    """All that a result file holds."""

    result: Result
    labelling: Labelling
    ids: tuple[np.ndarray, str] | None = None  # and their column's name


def from_image(image: bytes) -> Contents:
    with refusing_damage("read the pickled result", FORMAT):
        return read_contents(read_stored(image, FORMAT))


@contextmanager
def open_result(path: Path, with_rows: bool = True) -> Iterator[Stored]:
    with refusing_damage(f"read {path}", FORMAT):
        yield read_stored(path, FORMAT, with_rows)


def read_summary(path: Path) -> Result:
    """It reads nothing that grows with the rows."""
    with open_result(path, with_rows=False) as stored:
        return _result(stored)


def read_contents(stored: Stored) -> Contents:
    result, arrays = _result(stored), stored.contents
    labelling = Labelling(*(arrays[name] for name in [*PER_ROW][: 4 if result.tree else 2]))
    if "checksums" not in stored.attributes:
        check_rows(stored, result)
    ids = (arrays["ids"], stored.attributes["ids.name"]) if "ids" in arrays else None
    return Contents(result, labelling, ids)


def _result(stored: Stored) -> Result:
    check_stored(stored)
    attributes, groups = stored.attributes, stored.contents
    preparation, history = dict(groups["preparation"]), dict(groups["history"])
    names, positions, width = (preparation.pop(key) for key in ("columns", "positions", "width"))
    if "principal" in preparation:
        preparation["principal"] = PrincipalAxes(**preparation["principal"])
    model, front = _model(stored, model_from(preparation.pop("model")))
    sources = groups.get("sources")
    result = Result(
        config=Config(**json.loads(attributes["config"])),
        source=attributes["input"],
        schema=Schema(tuple(names), tuple(positions.tolist()), int(width)),
        devices=tuple(attributes["devices"]),
        rows=stored.shapes["labels"][0],
        skipped=int(attributes["skipped"]),
        centers=groups["clusters"]["centers"],
        sizes=groups["clusters"]["sizes"],
        model=model,
        preparation=Preparation(**preparation),
        sample_rows=groups["sample"]["rows"],
        sample_labels=groups["sample"]["labels"],
        operators=tuple(history.pop("operators")),
        history=history,
        migrations=groups["migrations"],
        timings=groups["rank_timings"],
        front=front,
        stability=groups["clusters"].get("stability"),
        exemplars=groups["clusters"].get("exemplars"),
        sources=sources and Sources(tuple(sources["names"]), sources["rows"]),
        route=attributes["route"] if isinstance(model, TreeModel) else None,
        annotations=groups.get("annotations", {}),
        names=tuple(groups["clusters"].get("names", ())),
        input_paths=tuple(groups.get("input", {}).get("paths", ())),
        axes=tuple(map(int, groups.get("input", {}).get("axes", ()))),
    )
    check_result(result, stored)
    return result


def _model(stored: Stored, base: BaseModel) -> tuple[Model, Levels | None]:
    """At the run's own level, and all levels."""
    groups = stored.contents
    if has_tree(stored):
        return tree_from(groups, base), Levels(
            **groups["front"] | {"rival": int(groups["front"]["rival"])}
        )
    if "front" not in groups:
        return base, None
    levels = OldLevels.from_stored(groups["front"])
    return levels.level(base, len(groups["clusters"]["sizes"]))[
        0
    ] if levels.anchors else base, levels


def result_source(path: Path) -> str | None:
    """The input that the result at `path` came from, or None if that is no result."""
    try:
        return read_summary(path).source
    except InputError:
        return None
