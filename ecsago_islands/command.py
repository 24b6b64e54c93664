"""What the command does on its ranks: check the output, run, write and summarise."""

import logging
import time
from pathlib import Path

import numpy as np

from . import pipeline
from .arguments import Job
from .data.preparation import SKIPPED
from .data.readers import read_table
from .data.sample import SAMPLE_NAME, noisy_sample
from .data.table import Table
from .errors import InputError
from .islands.communicator import Communicator
from .niches.model import NOISE
from .progress import Progress, visible_progress
from .results.atomic import check_writable, unused_name
from .results.file import result_source, write_result
from .results.result import Result

log = logging.getLogger(__name__)

SIZES_SHOWN = 12


def cluster_job(job: Job, comm: Communicator) -> None:
    start = time.perf_counter()
    with comm.together():
        if comm.rank == 0:
            _check_output(job)

    def read() -> Table:
        if job.input:
            return read_table(job.input, job.config.dataset)
        log.info("no INPUT was given, so clustering a built-in noisy sample")
        return noisy_sample()

    progress = Progress() if comm.rank else visible_progress()
    result = pipeline.run(read, job.config, comm, progress)
    if result is None:
        return
    output = job.output if _may_replace(job) else unused_name(job.output)
    if output != job.output:
        log.warning("%s appeared during the run, so writing %s instead", job.output, output)
    with progress.stage("write"):
        write_result(result, output)
    print(summary(result, output, time.perf_counter() - start))


def _may_replace(job: Job) -> bool:
    return job.overwrite or (job.input is None and result_source(job.output) == SAMPLE_NAME)


def _check_output(job: Job) -> None:
    check_writable(job.output)
    if job.output.exists():
        if job.input and job.input.exists() and job.output.samefile(job.input):
            raise InputError(f"the result would replace the input {job.input}; choose another -o")
        if not _may_replace(job):
            raise InputError(f"{job.output} exists; add --overwrite, or choose another -o")


def summary(result: Result, output: Path, seconds: float) -> str:
    rows, sizes = len(result.labels), result.sizes
    shown = [f"{size:,}" for size in sizes[:SIZES_SHOWN]] + ["..."] * (len(sizes) > SIZES_SHOWN)
    lines = {"clusters": f"{len(sizes):,}", "sizes": "  ".join(shown) or "none"}
    for name, label in (("noise", NOISE), ("skipped", SKIPPED)):
        if count := np.count_nonzero(result.labels == label):
            lines[name] = f"{count:,} of {rows:,} rows ({count / rows:.1%})"
    lines |= {"seed": str(result.config.seed), "time": f"{seconds:.2f} s", "result": str(output)}
    return "\n".join(f"{name:9}{text}" for name, text in lines.items())
