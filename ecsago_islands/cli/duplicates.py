"""Lists the near-duplicate rows of a result's input. Every rank takes part."""

import logging
import time
from contextlib import closing

import numpy as np
from numpy import ndarray

from ..analysis import inputs
from ..analysis.compared_rows import compared_rows, squared_radius
from ..analysis.duplicates import find_duplicates
from ..backends.device import ROW_GRAIN, Device
from ..backends.factory import open_backend
from ..config import Config
from ..parallel.communicator import Communicator
from ..parallel.devices import choose_device
from ..parallel.free_memory import free_per_rank
from ..preprocess.cleaning import SKIPPED
from ..results.result_rows import ResultRows
from ..results.tables import Columns, id_heading, writer_for
from ..utils.threads import serial_blas
from .changed_input import blaming_changes
from .commands import DuplicatesArguments
from .outputs import check_outside, print_lines, result_and_draft

log = logging.getLogger(__name__)

RESIDENT_SHARE = 0.75  # of the memory, that the rows may fill. The searches need the rest
STREAMED_BLOCKS = 8  # that would fill it


def duplicates_job(job: DuplicatesArguments, comm: Communicator) -> None:
    start = time.perf_counter()
    with comm.collective_errors():
        write = writer_for(job.output)
        result, draft = result_and_draft(job, *job.inputs)
        result.tree_model("duplicates")
        check_outside(job.output, job.inputs)
        radius2 = squared_radius(result, job.similarity, job.distance)
    device = choose_device(job.config, comm)
    with blaming_changes(job.inputs, comm), serial_blas():
        table = inputs.read_again(job.inputs, result, comm)
        with comm.collective_errors():
            stored = ResultRows(job.result, result)
            usable = (leaves := stored.whole("leaves")) != SKIPPED
            if comm.rank == 0:
                inputs.check_same_rows(table, result, leaves, device)
        source = compared_rows(table, result, usable, job.distance is None, device)
        block_rows = _block_rows(source.shape, job.config, device, comm)
        log.info(f"{table.source}: {result.rows:,} rows; ranks {comm.size} ({device.describe()})")
        with closing(open_backend(source, device, block_rows)) as rows:
            rng = np.random.default_rng(result.config.seed)
            found = find_duplicates(rows, usable, radius2, rng, comm)
        with comm.collective_errors():
            table.files.check()
    if comm.rank:
        return

    if not found.settled:
        log.warning(
            "so wide a threshold gives pairs all over, and some are still among the kept rows"
        )
    dropped = np.flatnonzero(found.keep >= 0)
    with draft.writing() as scratch:
        write(scratch, [_columns(dropped, found.keep[dropped], stored)])
    lines = {
        "duplicates": f"{len(dropped):,} of {result.rows:,} rows ({len(dropped) / result.rows:.1%})"
    }
    lines["groups"] = f"{np.count_nonzero(np.bincount(found.keep[dropped])):,}"
    print_lines(lines | {"time": f"{time.perf_counter() - start:.2f} s", "list": str(draft.path)})


def _block_rows(shape: tuple[int, int], config: Config, device: Device, comm: Communicator) -> int:
    """0 if all rows fit on every rank's device. Otherwise they stream through it."""
    free = free_per_rank(device, comm).device
    room = min(free, 1e9 * (config.device_memory or np.inf)) / (4 * shape[1])
    if shape[0] <= RESIDENT_SHARE * room:
        return 0
    log.warning("the rows do not fit in a rank's memory, so they are read many times")
    return max(1, int(room) // STREAMED_BLOCKS // ROW_GRAIN) * ROW_GRAIN


def _columns(rows: ndarray, keep: ndarray, stored: ResultRows) -> Columns:
    found = {"row": rows, "keep": keep}
    if stored.id_name is None:
        return found
    heading = id_heading(stored.id_name, found)
    ids = np.split(stored.ids_at(np.append(rows, keep)), 2)
    return found | {heading: ids[0], f"keep_{heading}": ids[1]}
