"""The run, which the command and the estimator both call.

read -> prepare -> [ evolve <-> migrate ] on every rank -> rank 0: merge -> refine -> label
and, if asked for, the front on every rank
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import numpy as np

from .backends import open_backend
from .backends.passes import Device
from .cli.progress import Progress
from .config import Config
from .io.checkpoints import NoCheckpoints
from .io.result import Result
from .linking.front.search import find_front
from .mixture.labelling import Block, all_blocks, assembled, local_blocks
from .mixture.model import Labelling, cluster_summary, label_rows, number_clusters
from .parallel.communicator import Communicator
from .parallel.devices import place
from .parallel.free_memory import room_per_rank
from .parallel.job import check_agreement, resolve
from .parallel.plan import Plan, block_rows, make_plan
from .parallel.rows import Holding, Shards
from .preprocess.preparation import Prepared, check_complete, fit_preparation, prepare
from .preprocess.stored import on_gpu, to_host
from .preprocess.table import Table
from .presets import make_preset
from .search.evolution import search
from .search.state import MIGRATION_FIELDS, Search
from .utils.threads import serial_blas

log = logging.getLogger(__name__)


def run(
    read: Callable[[], Table],
    store: Callable[[Table, Iterator[Block]], None],
    config: Config,
    comm: Communicator,
    progress: Progress,
    checkpoints: NoCheckpoints,
) -> Result | None:
    """Cluster what `read` returns. Every rank calls this.

    Rank 0 passes the table and the labels to `store`, and then gets the rest of the result.
    """
    config = checkpoints.inherit(config)
    device = place(config, comm)
    config = resolve(config, device, comm)

    with progress.stage("read"), comm.together():
        table, device = _meet(read(), device)
    devices = tuple(comm.share(device.describe()))
    check_agreement(table, config, comm)
    room = room_per_rank(device, comm)
    with comm.together():
        plan = checkpoints.keep_to(make_plan(config, table.shape, comm.size, room))
    config = replace(config, layout=plan.layout)
    log.info(_outline(table, config, plan, devices))
    start = checkpoints.start(table, config, plan, device.threads)

    def watch(state: Search, crew: Communicator) -> bool:
        progress.advance(state.generation, state.end)
        return checkpoints.watch(state, crew)

    with ExitStack() as stack:
        with progress.stage("prepare"):
            sharded = plan.layout == "sharded"
            box, prepared, shown = fit_preparation(table, config, device.threads, comm, sharded)
            with comm.together():
                backend = open_backend(prepared, device, plan.block_rows)
                stack.enter_context(closing(backend))
            holding = (Shards if sharded else Holding)(backend, comm)
        stack.enter_context(serial_blas())

        with progress.stage("sample"):
            preset = make_preset(holding, box, config)
        with progress.stage("evolve"):
            found = search(preset, config, comm, watch, start)
            checkpoints.stop_if_asked()

        # From here on, rank 0 alone has `found`, `niches` and `model`.
        with progress.stage("merge"):
            niches = holding.lead(lambda: preset.merge(found.islands) if found else None)
        with progress.stage("refine"):
            model = holding.lead(lambda: preset.refine(niches) if niches else None)
            checkpoints.stop_if_asked()
        with progress.stage("label"):
            numbered = holding.lead(
                lambda: number_clusters(holding.whole, model, preset.least_size) if model else None
            )
            blocks = all_blocks(holding, prepared, numbered[0] if numbered else None)
            if numbered:
                store(table, blocks)
                shown_labels = label_rows(backend.sibling(shown), numbered[0]).labels
            else:
                list(blocks)
        front = None
        if config.front:
            with progress.stage("front"):
                front = find_front(numbered, preset.least_size, config, device, comm)

    timings = comm.share(progress.timings)
    if not found or not numbered:
        return None
    model, owned = numbered
    centers, sizes = cluster_summary(model, owned)
    return Result(
        config=replace(config, population=preset.population, generations=found.generation),
        source=table.source,
        schema=table.schema,
        devices=devices,
        rows=table.shape[0],
        skipped=table.shape[0] - holding.whole.shape[0],
        centers=prepared.preparation.restore(centers),
        sizes=sizes,
        preparation=prepared.preparation,
        model=model,
        sample_rows=shown,
        sample_labels=shown_labels,
        operators=tuple(preset.operators),
        history=_history(found, prepared),
        migrations=_migrations(found),
        timings={stage: np.array([rank[stage] for rank in timings]) for stage in timings[0]},
        front=front,
    )


def labeller(result: Result) -> Callable[[Table], Labelling]:
    """Labels one table after another, on the backend that made `result` if this machine has it."""
    backend_name = "auto" if result.config.backend == "cuda" else "cpu"
    chosen, done = place(replace(result.config, backend=backend_name), Communicator()), 0

    def label(table: Table) -> Labelling:
        nonlocal done
        table, device = _meet(table, chosen)
        if result.config.missing == "error":
            check_complete(table, done)
        done += table.shape[0]
        prepared = prepare(result.preparation, table, device.threads)
        backend = open_backend(prepared, device, block_rows(table.shape[1]))
        with closing(backend), serial_blas():
            return assembled(table.shape[0], local_blocks(backend, prepared, result.model))

    return label


def _meet(table: Table, device: Device) -> tuple[Table, Device]:
    """Rows on a GPU are worked on there, unless the backend is the CPU."""
    values: Any = table.values
    if on_gpu(values) and device.backend == "cuda":
        return table, replace(device, gpu=values.device.id)
    return replace(table, values=to_host(values)), device


def _outline(table: Table, config: Config, plan: Plan, devices: tuple[str, ...]) -> str:
    rows, columns = table.shape
    return (
        f"{table.source}: {rows:,} rows by {columns:,}; preset {config.preset}, "
        f"seed {config.seed}, islands {config.islands}, ranks {len(devices)}, "
        f"layout {plan.layout}{' and streamed' if plan.block_rows else ''}, "
        f"backend {config.backend} ({devices[0]})"
    )


def _history(found: Search, prepared: Prepared) -> dict[str, np.ndarray]:
    course = np.stack(found.history, axis=1)
    best, mean = np.moveaxis(course[..., :2], 2, 0) / prepared.preparation.unit**2
    return {"best_fitness": best, "mean_fitness": mean, "rates": course[..., 2:]}


def _migrations(found: Search) -> dict[str, np.ndarray]:
    records = np.array(found.migrations, np.int64).reshape(-1, len(MIGRATION_FIELDS))
    return dict(zip(MIGRATION_FIELDS, records.T, strict=True))
