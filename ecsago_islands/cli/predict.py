"""Labels a new file from a result. It needs no GPU and no MPI."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from ..io.atomic import Draft
from ..io.labels_file import Batch, write_csv, write_hdf5
from ..io.readers import read_batches
from ..io.result_file import read_summary
from ..predict import Predictor
from ..preprocess.columns import Request
from ..preprocess.preparation import SKIPPED
from ..utils.errors import InputError
from .arguments import PredictArguments
from .changed_input import blaming_changes
from .outputs import check_output, print_lines, tally

log = logging.getLogger(__name__)

WRITERS = {".csv": write_csv, ".h5": write_hdf5, ".hdf5": write_hdf5}


def predict_job(job: PredictArguments) -> None:
    with blaming_changes([job.input]):
        _predict(job)


def _predict(job: PredictArguments) -> None:
    start = time.perf_counter()
    if not (write := WRITERS.get(job.output.suffix.lower())):
        raise InputError(f"labels go to a .csv or .h5 file, not to {job.output}")
    check_output(job.output, job.overwrite, job.input, job.result)
    result = read_summary(job.result)
    if job.clusters is not None:
        result = result.at_level(job.clusters)
    # The readers follow the run's settings where they suit this file, and flags beat those.
    config = replace(job.config, missing=result.config.missing)
    tables = read_batches(job.input, Request(config, result.schema, result.config))
    first, label = next(tables), Predictor(result)
    counts = np.zeros(len(result.sizes) - SKIPPED, np.int64)

    def batches() -> Iterator[Batch]:
        for table in chain([first], tables):
            labelling = label(table)
            counts[:] += np.bincount(labelling.labels - SKIPPED, minlength=len(counts))
            yield vars(labelling) | ({"ids": table.ids(0, table.shape[0])} if table.ids else {})

    draft = Draft(job.output, lambda: job.overwrite)
    with draft.writing() as scratch:
        write(scratch, batches(), first.id_name)
    skipped, noise = counts[:2].tolist()
    if skipped:
        zero = ", or are zero" if result.config.metric == "cosine" else ""
        log.warning(f"{skipped:,} rows have missing or infinite values{zero}: labelled {SKIPPED}")
    ending = {"time": f"{time.perf_counter() - start:.2f} s", "labels": str(draft.path)}
    print_lines(tally(counts[2:], noise, skipped) | ending)
