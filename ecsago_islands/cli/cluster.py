"""What the main command does on its ranks: check the paths, run, write and summarise."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from .. import pipeline
from ..backends.passes import Device
from ..io.atomic import check_space, check_writable, unused_name
from ..io.builtin_sample import SAMPLE_NAME, noisy_sample
from ..io.checkpoints import Checkpoints, NoCheckpoints
from ..io.hdf5 import new_file
from ..io.readers import read_table
from ..io.result import Result
from ..io.result_file import BYTES_PER_ROW, result_source, write_ids, write_labels, write_summary
from ..mixture.labelling import Block
from ..parallel.communicator import Communicator
from ..parallel.devices import place
from ..parallel.free_memory import room_per_rank
from ..parallel.memory_needs import CUDA_LIBRARIES
from ..parallel.plan import describe, make_plan
from ..preprocess.table import Table, Texts
from ..report.scores import Agreement, silhouette
from ..utils.errors import InputError
from .arguments import ClusterArguments
from .outputs import check_output, print_lines, same_file, tally
from .progress import Progress, visible_progress

log = logging.getLogger(__name__)


def cluster_job(job: ClusterArguments, comm: Communicator, signalled: Callable[[], bool]) -> None:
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
        output, file, agreement = job.output, None, Agreement()

        def store(table: Table, blocks: Iterator[Block]) -> None:
            nonlocal output, file
            output = job.output if _may_replace(job) else unused_name(job.output)
            if output != job.output:
                log.warning("%s appeared during the run, so writing %s instead", job.output, output)
            file = stack.enter_context(new_file(output))
            blocks = _compared(blocks, table.truth, agreement) if table.truth else blocks
            write_labels(file, table.shape[0], blocks)
            if table.ids:
                write_ids(file, table.shape[0], table.ids, table.id_name)

        result = pipeline.run(
            lambda: _read(job, comm), store, job.config, comm, progress, checkpoints
        )
        if result is None:
            return
        with progress.stage("write"):
            write_summary(file, result)
            stack.close()
    lines = tally(result.sizes, result.noise, result.skipped) | _scores(result, agreement)
    if result.front:
        lines["levels"] = result.front.describe()
    ending = {"seed": str(result.config.seed), "time": f"{time.perf_counter() - start:.2f} s"}
    print_lines(lines | ending | {"result": str(output)})


def _read(job: ClusterArguments, comm: Communicator) -> Table:
    if job.input:
        table = read_table(job.input, job.config)
    else:
        log.info("no INPUT was given, so clustering a built-in noisy sample")
        table = noisy_sample(job.config)
    if job.config.layout == "sharded" and not table.stored:
        log.warning("each rank reads all of %s; .npy, HDF5 and Parquet go by share", table.source)
    if comm.rank == 0:
        check_space(job.output, BYTES_PER_ROW * table.shape[0])
    return table


def _dry_run(job: ClusterArguments, comm: Communicator) -> None:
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
    print_lines(lines | describe(plan, config, room))


def _may_replace(job: ClusterArguments) -> bool:
    return job.overwrite or (job.input is None and result_source(job.output) == SAMPLE_NAME)


def _check_paths(job: ClusterArguments) -> None:
    if job.output.suffix.lower() in (".csv", ".html"):
        raise InputError(
            f"the result is HDF5, so name it .h5; predict and report then make {job.output} from it"
        )
    check_output(job.output, _may_replace(job), job.input)
    if job.checkpoint:
        check_writable(job.checkpoint)
        if same_file(job.checkpoint, job.input) or same_file(job.checkpoint, job.output):
            raise InputError(f"the checkpoint {job.checkpoint} needs a file of its own")
        if job.checkpoint.exists() and not job.resume and not job.overwrite:
            raise InputError(
                f"the checkpoint {job.checkpoint} exists; add --resume to go on from it, "
                "or --overwrite to start afresh"
            )


def _scores(result: Result, agreement: Agreement) -> dict[str, str]:
    score = silhouette(result.sample_rows, result.sample_labels)
    lines = {"silhouette": "none" if score is None else f"{score:.3f} (sampled, without noise)"}
    if agreement.pairs:
        lines |= dict(zip(("ARI", "NMI"), (f"{x:.3f}" for x in agreement.scores()), strict=True))
    elif result.config.truth is not None:
        log.warning("column %r gives no class for any labelled row", result.config.truth)
    return lines


def _compared(blocks: Iterator[Block], truth: Texts, agreement: Agreement) -> Iterator[Block]:
    for first, block in blocks:
        agreement.add(truth(first, first + len(block.labels)), block.labels)
        yield first, block
