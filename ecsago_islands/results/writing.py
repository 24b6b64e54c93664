"""Writes the result file: first its rows, as they are labelled, and then all else."""

import io
import json
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any

import h5py
import numpy as np

from .. import __version__
from ..mixture.model import Labelling
from ..readers.table.record import Texts, held
from ..tree.model import TreeModel
from .model_file import model_contents, tree_contents
from .old_formats.levels import OldLevels
from .record import Result
from .result_file import FORMAT, PER_ROW, Contents
from .storage.checksums import checksum, joined, seal, with_checksums
from .storage.hdf5 import TEXT, Stream, check_written, storable, write_group

_OF_CLUSTERS = "centers", "sizes", "stability", "exemplars"
TREELESS_VERSION = 3  # in which a result of an earlier format is written again
BLOCKS_BEHIND = 2  # of labels, that may wait to be written
ID_BLOCK = 1 << 18


@dataclass(frozen=True)
class WrittenRows:
    """What `write_summary` needs to know of the file's first part."""

    checksums: dict[str, int]
    places: tuple[int, int, int]  # for the seal


def write_contents(stream: Stream, contents: Contents) -> None:
    rows, blocks = len(contents.labelling.labels), [(0, contents.labelling)]
    ids = contents.ids and (held(contents.ids[0]), contents.ids[1])
    write_summary(
        stream,
        contents.result,
        write_rows(stream, rows, blocks, ids, [*contents.labelling.arrays()]),
    )


def to_image(contents: Contents) -> bytes:
    """The bytes of the result file."""
    image = io.BytesIO()
    write_contents(image, contents)
    return image.getvalue()


def write_rows(
    stream: Stream,
    rows: int,
    blocks: Iterable[tuple[int, Labelling]],
    ids: tuple[Texts, str] | None,
    names: Iterable[str] = PER_ROW,
) -> WrittenRows:
    """Start the file. HDF5 closes it afterwards, and so puts nothing else among the rows' bytes:
    a reader that needs no rows need not check them.
    """
    with h5py.File(stream, "w") as file:

        def end() -> int:
            file.flush()
            return file.id.get_filesize()

        datasets = {name: file.create_dataset(name, (rows,), PER_ROW[name]) for name in names}
        if ids:
            file.create_dataset("ids", (rows,), TEXT).attrs["name"] = ids[1]
        start, checksums = end(), _write_labels(stream, datasets, blocks)
        middle = end()
        if ids:
            checksums["/ids"] = _write_ids(stream, file["ids"], ids[0])
            checksums["ids.name"] = checksum(ids[1])
        stop = end()
    check_written(stream)
    return WrittenRows(checksums, (start, middle, stop))


def _write_labels(
    stream: Stream, datasets: dict[str, h5py.Dataset], blocks: Iterable[tuple[int, Labelling]]
) -> dict[str, int]:
    """One thread writes each block at its first row, and another sums it, while the next comes."""
    parts: dict[str, list[tuple[int, int, int]]] = {name: [] for name in datasets}

    def store(first: int, arrays: dict[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            datasets[name][first : first + len(array)] = array
        check_written(stream)

    def note(first: int, arrays: dict[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            parts[name].append((first, checksum(array), array.nbytes))

    with ThreadPoolExecutor(1) as writer, ThreadPoolExecutor(1) as summer:
        pending: deque[Future[None]] = deque()
        for first, block in blocks:
            arrays = {name: np.asarray(getattr(block, name), PER_ROW[name]) for name in datasets}
            pending += writer.submit(store, first, arrays), summer.submit(note, first, arrays)
            while len(pending) > 2 * BLOCKS_BEHIND:
                pending.popleft().result()
        for work in pending:
            work.result()
    return {f"/{name}": joined(part[1:] for part in sorted(done)) for name, done in parts.items()}


def _write_ids(stream: Stream, dataset: h5py.Dataset, ids: Texts) -> int:
    found = 0
    for start in range(0, len(dataset), ID_BLOCK):
        stop = min(start + ID_BLOCK, len(dataset))
        dataset[start:stop] = texts = np.array(storable(ids(start, stop)), object)
        found = checksum(texts, found)
        check_written(stream)
    return found


def write_summary(stream: Stream, result: Result, rows: WrittenRows) -> None:
    """Finish the file."""
    contents = summary_contents(result)
    attributes = {
        FORMAT.version_name: FORMAT.version if result.tree else TREELESS_VERSION,
        "package_version": __version__,
        "config": json.dumps(asdict(result.config)),
        "skipped": result.skipped,
        "seed": result.config.seed,
        "ranks": len(result.devices),
        "devices": np.array(result.devices, TEXT),
        "input": result.source.encode(errors="replace").decode(),
        **({"route": result.route} if result.route else {}),
    }
    with h5py.File(stream, "r+") as file:
        file.attrs.update(with_checksums(attributes, contents, rows.checksums))
        write_group(file, contents)
    seal(stream, rows.places)


def summary_contents(result: Result) -> dict[str, Any]:
    model, preparation, front = result.model, result.preparation, result.front
    unit2 = preparation.unit**2
    steps = dict(vars(preparation))
    if principal := steps.pop("principal"):
        steps["principal"] = vars(principal)
    clusters = {name: getattr(result, name) for name in _OF_CLUSTERS}
    clusters["names"] = np.array(result.all_names, TEXT) if result.names else None
    optional = {
        "front": front.stored() if isinstance(front, OldLevels) else front and vars(front),
        "sources": result.sources
        and {"names": np.array(storable(result.sources.names), TEXT), "rows": result.sources.rows},
        "annotations": result.annotations,
        "input": (result.input_paths or result.axes)
        and {"paths": np.array(result.input_paths, TEXT), "axes": np.array(result.axes, np.int64)},
    }
    return {
        "clusters": {name: array for name, array in clusters.items() if array is not None},
        "prototypes": {
            "centers": result.prototype_centers,
            "sigma2": model.sigma2 * unit2,
            "fitness": model.fitness / unit2,
            "cluster": model.cluster,
        },
        # The prototypes again, unrounded and in prepared coordinates, for predict.
        "preparation": {
            **steps,
            "columns": np.array(result.schema.names, TEXT),
            "positions": np.array(result.schema.positions, np.int64),
            "width": result.schema.width,
            "model": model_contents(model.base),
        },
        "sample": {"rows": result.sample_rows, "labels": result.sample_labels},
        "history": {**result.history, "operators": np.array(result.operators, TEXT)},
        "migrations": result.migrations,
        "timings": {stage: seconds[0].sum() for stage, seconds in result.timings.items()},
        "rank_timings": result.timings,
        **(tree_contents(model) if isinstance(model, TreeModel) else {}),
        **{name: group for name, group in optional.items() if group},
    }
