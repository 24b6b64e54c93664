"""Labels new files from a result. Ranks take the input in turns, and rank 0 writes."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
from numpy import ndarray

from ..parallel.communicator import Communicator
from ..parallel.devices import choose_device
from ..predict import Predictor
from ..preprocess.cleaning import SKIPPED
from ..readers.inputs import read_turns
from ..readers.table.record import Table
from ..results.h5ad_copy import write_h5ad
from ..results.labels_file import Batch, write_hdf5, write_table
from ..results.record import Result
from ..results.tables import WRITERS
from ..utils.errors import InputError
from ..utils.notices import held_notices
from .changed_input import blaming_changes
from .commands import PredictArguments
from .outputs import at_level, check_no_input, check_outside, print_lines, result_and_draft, tally

log = logging.getLogger(__name__)

GPU_BATCHES = 8  # a batch for a GPU is as large as this many
GROWN_SHOWN, GROWN_BY, CHANCE = 5, 1.2, 4  # the last, in standard deviations
_HDF5 = ".h5", ".hdf5"


@dataclass(frozen=True)
class Labelled:
    """A batch, as one rank sends it to another."""

    source: str
    arrays: dict[str, ndarray]
    ids: list[str] | None
    id_name: str
    files: list[str]  # if the input has several
    file_rows: ndarray


def predict_job(job: PredictArguments, comm: Communicator) -> None:
    start = time.perf_counter()
    with comm.collective_errors():
        _check_output(job)
        result, draft = result_and_draft(job, *job.inputs)
        result = at_level(result, job)
    with blaming_changes(job.inputs, comm):
        labelled = _labelled(job, result, comm)
        if (first := next(labelled, None)) is None:
            if comm.rank:
                return
            raise InputError(f"every file of {job.inputs[0]} is empty")
        counts = np.zeros(len(result.sizes) - SKIPPED, np.int64)
        batches = (_batch(one, first, result, counts) for one in chain([first], labelled))
        with draft.writing() as scratch:
            _write(scratch, batches, first.id_name, job, result)

    skipped, noise = counts[:2].tolist()
    if skipped:
        zero = ", or are zero" if result.config.metric == "cosine" else ""
        log.warning(f"{skipped:,} rows have missing or infinite values{zero}: labelled {SKIPPED}")
    lines = tally(result, counts[2:], noise, skipped)
    lines["noise"] += f", against {result.noise / result.rows:.1%} in the fit"
    lines["grown"] = _grown(counts[2:], int(counts.sum()), result)
    print_lines(lines | {"time": f"{time.perf_counter() - start:.2f} s", "labels": str(draft.path)})


def _labelled(job: PredictArguments, result: Result, comm: Communicator) -> Iterator[Labelled]:
    """All batches in order on rank 0, and none on the others."""
    config = job.config
    if not result.tree and (config.backend, result.config.backend) == ("auto", "cpu"):
        config = replace(config, backend="cpu")  # as its release did
    label = Predictor(result, device := choose_device(config, comm))
    if comm.size > 1 or device.backend == "cuda":
        log.info("ranks %d (%s)", comm.size, device.describe())

    def labelled(first: int, table: Table) -> Labelled:
        arrays = replace(label(table, first=first), leaves=None).arrays()
        ids = table.ids(0, table.shape[0]).tolist() if table.ids else None
        files, rows = vars(table.sources).values() if table.sources else ((), np.empty(0))
        if not first:  # an HDF5 file may take its rows from others
            check_no_input(job.output, table.files.paths)
        return Labelled(table.source, arrays, ids, table.id_name, list(files), rows)

    scale = GPU_BATCHES if device.backend == "cuda" else 1
    for number, turn in enumerate(read_turns(job.inputs, result.request(config), comm.size, scale)):
        if (owner := number % comm.size) == comm.rank == 0:
            yield from (labelled(*batch) for batch in turn())
        elif owner == comm.rank:
            with held_notices() as notices:
                done = [labelled(*batch) for batch in turn()]
            comm.send_value((done, notices), 0)
        elif comm.rank == 0:
            done, notices = comm.receive_value(owner)
            for level, text in notices:
                log.log(level, "%s", text)
            yield from done


def _batch(one: Labelled, first: Labelled, result: Result, counts: ndarray) -> Batch:
    """Also adds its labels to the `counts`."""
    if (one.ids is None) != (first.ids is None):
        raise InputError(f"{first.source} and {one.source} differ: only one has IDs")
    batch, places = dict(one.arrays), one.arrays["labels"] - SKIPPED
    counts += np.bincount(places, minlength=len(counts))
    batch |= {} if one.ids is None else {"ids": np.array(one.ids, object)}
    batch |= {"source": np.repeat(np.array(one.files, object), one.file_rows)} if one.files else {}
    return batch | (
        {"name": np.array(["", "", *result.names], object)[places]} if result.names else {}
    )


def _write(
    path: Path, batches: Iterator[Batch], id_name: str, job: PredictArguments, result: Result
) -> None:
    if (suffix := job.output.suffix.lower()) in WRITERS:
        write_table(path, batches, id_name, job.output)
    elif suffix in _HDF5:
        write_hdf5(path, batches, id_name)
    else:
        write_h5ad(path, batches, job.inputs[0], job.key, result.names)


def _grown(sizes: ndarray, rows: int, result: Result) -> str:
    """The clusters whose share of the rows has risen most, by more than chance."""
    now, then = sizes / rows, result.sizes / result.rows
    pooled = (sizes + result.sizes) / (rows + result.rows)
    chance = CHANCE * np.sqrt(pooled * (1 - pooled) * (1 / rows + 1 / result.rows))
    grown = np.flatnonzero((now > GROWN_BY * then) & (now - then > chance))
    grown = grown[np.argsort(then[grown] / now[grown], kind="stable")][:GROWN_SHOWN]
    titles = (" ".join([str(k), *result.all_names[k].split()]) for k in grown)
    changes = (
        f"{t} ({100 * then[k]:.3g}% to {100 * now[k]:.3g}%)"
        for t, k in zip(titles, grown, strict=True)
    )
    return ", ".join(changes) or "none, by share of the rows"


def _check_output(job: PredictArguments) -> None:
    output, suffix = job.output, job.output.suffix.lower()
    if suffix not in (*WRITERS, *_HDF5, ".h5ad"):
        raise InputError(f"labels go to a .parquet, .h5ad, .csv or .h5 file, not to {output}")
    if suffix == ".h5ad" and len(job.inputs) > 1:
        raise InputError("an .h5ad output is a copy of one input, so label the files one by one")
    check_no_input(output, job.inputs)
    check_outside(output, job.inputs)
