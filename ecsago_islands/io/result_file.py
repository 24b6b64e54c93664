"""The HDF5 result file. docs/result-file.md describes the format."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import h5py
import numpy as np

from .. import __version__
from ..config import Config
from ..mixture.model import Labelling, Model, base_of
from ..preprocess.columns import Schema
from ..preprocess.preparation import Preparation
from ..preprocess.table import Texts, held
from ..utils.errors import InputError
from .hdf5 import TEXT, check_version, read_group, storable, write_group
from .model_file import front_contents, front_from, model_contents, model_from
from .result import Result

FORMAT_VERSION = 2
BYTES_PER_ROW = 8
ID_BLOCK = 1 << 18
_GROUPS = ("clusters", "preparation", "sample", "history", "migrations", "rank_timings")


@dataclass(frozen=True)
class Contents:
    """All that a result file holds."""

    result: Result
    labelling: Labelling
    ids: tuple[np.ndarray, str] | None = None  # and their column's name


def write_contents(file: h5py.File, contents: Contents) -> None:
    rows = len(contents.labelling.labels)
    write_labels(file, rows, [(0, contents.labelling)])
    if contents.ids:
        write_ids(file, rows, held(contents.ids[0]), contents.ids[1])
    write_summary(file, contents.result)


def to_image(contents: Contents) -> bytes:
    """The bytes of the result file."""
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        write_contents(file, contents)
    return image.getvalue()


def from_image(image: bytes) -> Contents:
    with h5py.File(io.BytesIO(image), "r") as file:
        check_version("result", file.attrs["format_version"], FORMAT_VERSION)
        return read_contents(file)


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
    stability = {} if result.stability is None else {"stability": result.stability}
    contents = {
        "clusters": {"centers": result.centers, "sizes": result.sizes, **stability},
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
            "model": model_contents(base_of(model)),
        },
        "sample": {"rows": result.sample_rows, "labels": result.sample_labels},
        "history": {**result.history, "operators": np.array(result.operators, TEXT)},
        "migrations": result.migrations,
        "timings": {stage: seconds[0].sum() for stage, seconds in result.timings.items()},
        "rank_timings": result.timings,
        **({"front": front_contents(result.front)} if result.front else {}),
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
    model: Model
    model = base = model_from(preparation.pop("model"))
    front = front_from(read_group(file["front"]), base) if "front" in file else None
    if front and front.graph:  # the run's own level may be one of the anchors'
        model = front.level(base, len(stored["clusters"]["sizes"]))[0]
    return Result(
        config=Config(**json.loads(file.attrs["config"])),
        source=file.attrs["input"],
        schema=Schema(tuple(names), tuple(positions.tolist()), int(width)),
        devices=tuple(file.attrs["devices"]),
        rows=len(file["labels"]),
        skipped=int(file.attrs["skipped"]),
        centers=stored["clusters"]["centers"],
        sizes=stored["clusters"]["sizes"],
        model=model,
        preparation=Preparation(**preparation),
        sample_rows=stored["sample"]["rows"],
        sample_labels=stored["sample"]["labels"],
        operators=tuple(history.pop("operators")),
        history=history,
        migrations=stored["migrations"],
        timings=stored["rank_timings"],
        front=front,
        stability=stored["clusters"].get("stability"),
    )


def read_contents(file: h5py.File) -> Contents:
    labelling = Labelling(file["labels"][()], file["membership"][()])
    ids = (file["ids"].asstr()[()], file["ids"].attrs["name"]) if "ids" in file else None
    return Contents(read_summary(file), labelling, ids)


def result_source(path: Path) -> str | None:
    """The input that the result at `path` came from, or None if that is no result."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return file.attrs.get("input")
    except OSError:
        return None
