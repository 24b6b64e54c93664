"""What the command does on its ranks: check the paths, run, write and summarise."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from . import pipeline
from .arguments import Job
from .backends.protocol import Device
from .checkpoints import Checkpoints, NoCheckpoints
from .data.readers import read_table
from .data.sample import SAMPLE_NAME, noisy_sample
from .data.table import Table
from .errors import InputError
from .islands.communicator import Communicator
from .islands.placement import place
from .labelling import Block
from .planning.free import room_per_rank
from .planning.needs import CUDA_LIBRARIES
from .planning.plan import describe, make_plan
from .progress import Progress, visible_progress
from .results.atomic import check_space, check_writable, unused_name
from .results.file import BYTES_PER_ROW, result_source, write_labels, write_summary
from .results.hdf5 import new_file
from .results.result import Result

log = logging.getLogger(__name__)

SIZES_SHOWN = 12


def cluster_job(job: Job, comm: Communicator, signalled: Callable[[], bool]) -> None:
    start = time.perf_counter()
    with comm.together():
        if comm.rank == 0:
            _check_paths(job)
    if job.dry_run:
        _dry_run(job, comm)
        return

    progress = (Progress if comm.rank else visible_progress)(comm.traffic)
    checkpoints = NoCheckpoints()
    if job.checkpoint:
        checkpoints = Checkpoints(job.checkpoint, job.resume, job.interval, signalled, comm)
    with ExitStack() as stack:
        output, file = job.output, None

        def store(rows: int, blocks: Iterator[Block]) -> None:
            nonlocal output, file
            output = job.output if _may_replace(job) else unused_name(job.output)
            if output != job.output:
                log.warning("%s appeared during the run, so writing %s instead", job.output, output)
            file = stack.enter_context(new_file(output))
            write_labels(file, rows, blocks)

        result = pipeline.run(
            lambda: _read(job, comm), store, job.config, comm, progress, checkpoints
        )
        if result is None:
            return
        with progress.stage("write"):
            write_summary(file, result)
            stack.close()
    print(summary(result, output, time.perf_counter() - start))


def _read(job: Job, comm: Communicator) -> Table:
    if job.input:
        table = read_table(job.input, job.config.dataset)
    else:
        log.info("no INPUT was given, so clustering a built-in noisy sample")
        table = noisy_sample()
    if job.config.layout == "sharded" and not table.stored:
        log.warning("each rank reads all of %s; only .npy and HDF5 are read by share", table.source)
    if comm.rank == 0:
        check_space(job.output, BYTES_PER_ROW * table.shape[0])
    return table


def _dry_run(job: Job, comm: Communicator) -> None:
    """With --ranks, each of them is taken to have a machine like this one to itself."""
    config, ranks = job.config, job.ranks or comm.size
    elsewhere = config.backend == "cuda" and config.device_memory is not None
    device = Device("cuda") if elsewhere else place(config, comm)
    with comm.together():
        config = replace(config, backend=device.backend, islands=config.islands or ranks)
        table = _read(job, comm)
    room = room_per_rank(device, comm, shared=job.ranks is None)
    if elsewhere:
        room = replace(room, device=float("inf"), used=room.used + CUDA_LIBRARIES)
    with comm.together():
        plan = make_plan(config, table.shape, ranks, room)
    lines = {
        "input": f"{table.source}: {table.shape[0]:,} rows by {table.shape[1]:,}",
        "ranks": f"{ranks}, backend {config.backend}",
    }
    print(_lines(lines | describe(plan, config, room)))


def _may_replace(job: Job) -> bool:
    return job.overwrite or (job.input is None and result_source(job.output) == SAMPLE_NAME)


def _check_paths(job: Job) -> None:
    check_writable(job.output)
    if _same(job.output, job.input):
        raise InputError(f"the result would replace the input {job.input}; choose another -o")
    if job.output.exists() and not _may_replace(job):
        raise InputError(f"{job.output} exists; add --overwrite, or choose another -o")
    if job.checkpoint:
        check_writable(job.checkpoint)
        if _same(job.checkpoint, job.input) or _same(job.checkpoint, job.output):
            raise InputError(f"the checkpoint {job.checkpoint} needs a file of its own")
        if job.checkpoint.exists() and not job.resume and not job.overwrite:
            raise InputError(
                f"the checkpoint {job.checkpoint} exists; add --resume to go on from it, "
                "or --overwrite to start afresh"
            )


def _same(path: Path, other: Path | None) -> bool:
    if other and path.exists() and other.exists():
        return path.samefile(other)
    return other is not None and path.resolve() == other.resolve()


def summary(result: Result, output: Path, seconds: float) -> str:
    rows, sizes = result.rows, result.sizes
    shown = [f"{size:,}" for size in sizes[:SIZES_SHOWN]] + ["..."] * (len(sizes) > SIZES_SHOWN)
    lines = {"clusters": f"{len(sizes):,}", "sizes": "  ".join(shown) or "none"}
    for name, count in (("noise", result.noise), ("skipped", result.skipped)):
        if count:
            lines[name] = f"{count:,} of {rows:,} rows ({count / rows:.1%})"
    lines |= {"seed": str(result.config.seed), "time": f"{seconds:.2f} s", "result": str(output)}
    return _lines(lines)


def _lines(lines: Mapping[str, str]) -> str:
    return "\n".join(f"{name:9}{text}" for name, text in lines.items())
