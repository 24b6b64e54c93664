"""Labels new files from a result. It needs no GPU and no MPI."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby

import numpy as np

from ..io.h5ad_copy import write_h5ad
from ..io.labels_file import Batch, write_csv, write_hdf5, write_parquet
from ..parallel.communicator import Communicator
from ..predict import Predictor
from ..preprocess.preparation import SKIPPED
from ..readers.folders import listings
from ..readers.inputs import read_batches
from ..utils.errors import InputError
from .arguments import ResultArguments
from .changed_input import blaming_changes
from .outputs import check_no_input, print_lines, result_and_draft, tally

log = logging.getLogger(__name__)

WRITERS = {".csv": write_csv, ".parquet": write_parquet, ".h5": write_hdf5, ".hdf5": write_hdf5}


def predict_job(job: ResultArguments, comm: Communicator) -> None:
    with comm.collective_errors(), blaming_changes(job.inputs, comm):
        if comm.rank == 0:
            _predict(job)


def _predict(job: ResultArguments) -> None:
    start = time.perf_counter()
    _check_output(job)
    result, draft = result_and_draft(job, *job.inputs)
    if job.clusters is not None:
        result = result.at_level(job.clusters)
    tables = read_batches(job.inputs, result.request(job.config))
    first = next(tables)
    counts = np.zeros(len(result.sizes) - SKIPPED, np.int64)

    def batches() -> Iterator[Batch]:
        for source, parts in groupby(chain([first], tables), lambda table: table.source):
            label = Predictor(result)  # which counts the file's rows, for its errors
            for table in parts:
                if bool(table.ids) != bool(first.ids):
                    raise InputError(f"{first.source} and {source} differ: only one has IDs")
                labelling = label(table)
                counts[:] += np.bincount(labelling.labels - SKIPPED, minlength=len(counts))
                ids = {"ids": table.ids(0, table.shape[0])} if table.ids else {}
                files = {"source": table.sources.by_row()} if table.sources else {}
                yield replace(labelling, leaves=None).arrays() | ids | files
        check_no_input(job.output, first.files.paths)  # an HDF5 file may take rows from others

    with draft.writing() as scratch:
        if write := WRITERS.get(job.output.suffix.lower()):
            write(scratch, batches(), first.id_name)
        else:
            write_h5ad(scratch, batches(), job.inputs[0])
    skipped, noise = counts[:2].tolist()
    if skipped:
        zero = ", or are zero" if result.config.metric == "cosine" else ""
        log.warning(f"{skipped:,} rows have missing or infinite values{zero}: labelled {SKIPPED}")
    ending = {"time": f"{time.perf_counter() - start:.2f} s", "labels": str(draft.path)}
    print_lines(tally(counts[2:], noise, skipped) | ending)


def _check_output(job: ResultArguments) -> None:
    output, suffix = job.output, job.output.suffix.lower()
    if suffix not in (*WRITERS, ".h5ad"):
        raise InputError(f"labels go to a .parquet, .h5ad, .csv or .h5 file, not to {output}")
    if suffix == ".h5ad" and len(job.inputs) > 1:
        raise InputError("an .h5ad output is a copy of one input, so label the files one by one")
    check_no_input(output, job.inputs)
    for listing in listings(job.inputs):
        if listing.would_take(output):
            raise InputError(
                f"{output} would count as a table of the input {listing.folder}; "
                "choose an -o outside that folder"
            )
