"""What the main command does on its ranks: check the paths, run, write and summarise."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from .. import pipeline
from ..analysis.tally import Tally
from ..backends.device import Device
from ..graph.scores import silhouette
from ..parallel.communicator import Communicator
from ..parallel.devices import choose_device
from ..parallel.free_memory import free_per_rank
from ..parallel.memory_needs import CUDA_LIBRARIES
from ..parallel.plan import describe, make_plan
from ..parallel.timer import Timer
from ..readers.builtin_sample import SAMPLE_NAME, noisy_sample
from ..readers.inputs import read_table
from ..readers.table.record import Table
from ..results.checkpoints.saving import Checkpoints, NoCheckpoints
from ..results.record import Result
from ..results.result_file import BYTES_PER_ROW, result_source
from ..results.storage.atomic import Draft, check_space, check_writable, removed_afterwards
from ..results.storage.hdf5 import output_stream
from ..results.storage.suffixes import check_suffix
from ..results.writing import write_rows, write_summary
from ..tree.diagnosis import more_to_see, overall_stability
from ..tree.model import TreeModel
from ..utils.errors import InputError
from .annotate import annotated
from .arguments import ClusterArguments
from .changed_input import blaming_changes
from .held_errors import HeldErrors
from .outputs import check_no_input, check_output, input_at, listed, print_lines, same_file, tally
from .progress import progress_style

log = logging.getLogger(__name__)


def cluster_job(args: ClusterArguments, comm: Communicator, signalled: Callable[[], bool]) -> None:
    start = time.perf_counter()
    replacing = comm.rank == 0 and _may_replace(args)
    with comm.collective_errors():
        if comm.rank == 0:
            _check_paths(args, replacing)
    if args.dry_run:
        _dry_run(args, comm)
        return

    draft = Draft(args.output, lambda: args.overwrite or (replacing and _may_replace(args)))
    with blaming_changes(args.inputs, comm):
        result = _cluster(args, comm, signalled, draft)
    if comm.rank:
        return
    lines = tally(result, result.sizes, result.noise, result.skipped) | _scores(result)
    assert result.front and isinstance(result.model, TreeModel)
    lines |= {"route": str(result.route), "levels": result.front.outline()}
    if result.stability is not None:
        lines |= more_to_see(result.model, result.front)
    ending = {"seed": str(result.config.seed), "time": f"{time.perf_counter() - start:.2f} s"}
    print_lines(lines | ending | {"result": str(draft.path)})


def _cluster(
    args: ClusterArguments, comm: Communicator, signalled: Callable[[], bool], draft: Draft
) -> Result:
    """Run, and publish the result. On rank 0 the labels are tallied for the report on their way."""
    timer = (Timer if comm.rank else progress_style())(comm)
    checkpoints = NoCheckpoints()
    if args.checkpoint:
        asked = args.checkpoint, args.resume, args.overwrite, args.interval
        checkpoints = Checkpoints(*asked, signalled, comm)
    # The first rank to end has the others killed, so each is ready to remove the unfinished file.
    scratch, errors = Path(comm.allgather(str(draft.scratch))[0]), HeldErrors(comm)
    with ExitStack() as cleanup:
        with pipeline.run(lambda: _read(args, comm), args.config, comm, timer, checkpoints) as run:
            table, tallied = run.table, Tally(run.result, run.table)
            cleanup.enter_context(removed_afterwards(scratch))
            with comm.collective_errors():
                table.files.check()
            if comm.rank == 0:
                blocks = tallied.watching(errors.exempt(run.blocks))
                ids = table.ids and (table.ids, table.id_name)
                with errors.held(), draft.explained(), output_stream(scratch) as stream:
                    rows = write_rows(stream, table.shape[0], blocks, ids)
        errors.raise_on_all()
        result = annotated(table, run.completed(comm, timer), tallied, comm)
        with errors.held():
            table.files.check()
        errors.raise_on_all()
        if comm.rank == 0:
            with errors.held(), draft.explained(), timer.timing("write"):
                with output_stream(scratch, "r+") as stream:
                    write_summary(stream, result, rows)
                draft.publish()
        errors.raise_on_all()
    return result


def _read(args: ClusterArguments, comm: Communicator) -> Table:
    if args.inputs:
        table = read_table(args.inputs, args.config, comm)
    else:
        log.info("no INPUT was given, so clustering a built-in noisy sample")
        table = noisy_sample(args.config)
    if args.config.layout == "sharded" and not table.stored:
        log.warning("each rank reads all of %s; .npy, HDF5 and Parquet go by share", table.source)
    if comm.rank == 0:
        for output in filter(None, (args.output, args.checkpoint)):
            check_no_input(output, table.files.paths)  # an HDF5 file may take rows from others
        check_space(args.output, BYTES_PER_ROW * table.shape[0])
    return table


def _dry_run(args: ClusterArguments, comm: Communicator) -> None:
    """With --ranks, each of them is taken to have a machine like this one to itself."""
    config, ranks = args.config, args.ranks or comm.size
    elsewhere = config.backend == "cuda" and config.device_memory is not None
    device = Device("cuda") if elsewhere else choose_device(config, comm)
    with comm.collective_errors():
        config = replace(config, backend=device.backend, islands=config.islands or ranks)
        table = _read(args, comm)
    free = free_per_rank(device, comm, shared=args.ranks is None)
    if elsewhere:
        free = replace(free, device=float("inf"), used=free.used + CUDA_LIBRARIES)
    with comm.collective_errors():
        plan = make_plan(config, table.shape, ranks, free)
    lines = {
        "input": f"{table.source}: {table.shape[0]:,} rows by {table.shape[1]:,}",
        "ranks": f"{ranks}, backend {config.backend}",
    }
    print_lines(lines | describe(plan, config, free))


def _may_replace(args: ClusterArguments) -> bool:
    return args.overwrite or (not args.inputs and result_source(args.output) == SAMPLE_NAME)


def _check_paths(args: ClusterArguments, replacing: bool) -> None:
    check_no_input(args.output, (*args.inputs, *filter(None, [args.config_file])))
    check_suffix(args.output, "HDF5", "; predict and report then make tables and pages from it")
    check_output(args.output, replacing)
    if args.checkpoint:
        check_writable(args.checkpoint)
        if input_at(args.checkpoint, args.inputs) or same_file(args.checkpoint, args.output):
            raise InputError(f"the checkpoint {args.checkpoint} needs a file of its own")
        if not (args.resume and args.checkpoint.exists()):
            check_suffix(args.checkpoint, "HDF5")
        if args.checkpoint.exists() and not args.resume and not args.overwrite:
            raise InputError(
                f"the checkpoint {args.checkpoint} exists; add --resume to go on from it, "
                "or --overwrite to start afresh"
            )


def _scores(result: Result) -> dict[str, str]:
    score = silhouette(result.sample_rows, result.sample_labels)
    lines = {"silhouette": "none" if score is None else f"{score:.3f} (sampled, without noise)"}
    if result.stability is not None:
        overall, least = overall_stability(result.stability, result.sizes), result.stability.min()
        each = listed([f"{value:.2f}" for value in result.stability])
        lines["stability"] = f"{overall:.2f} (least {least:.2f}; by cluster: {each})"
    if (scores := result.annotations.get("scores")) is not None:
        lines |= dict(zip(("ARI", "NMI"), (f"{x:.3f}" for x in scores), strict=True))
    elif result.config.truth is not None:
        log.warning("column %r gives no class for any labelled row", result.config.truth)
    return lines
