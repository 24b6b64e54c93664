"""The run, which the command and the estimator both call, on every rank.

read -> preprocess -> [ evolve <-> migrate ] on every rank
     -> rank 0 leads: merge niches -> refine -> scan -> graph -> tree -> cut -> label
"""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from .backends.factory import kernels_ahead, open_backend
from .config import Config
from .mixture.model import cluster_centers
from .parallel.communicator import Communicator
from .parallel.devices import choose_device, spare_cores
from .parallel.free_memory import free_per_rank
from .parallel.hosts import Hosts
from .parallel.job import Job, check_agreement, resolve
from .parallel.plan import held_rows, holds_shard, make_plan
from .parallel.rows import DistributedRows
from .parallel.timer import Timer
from .preprocess.blocks import fingerprint
from .preprocess.fitting import TrainingRows, fit_preparation
from .preprocess.prepared import Prepared, colocate
from .presets import Preset, axes_rule, make_preset
from .readers.table.record import Table, source_name
from .results.checkpoints.saving import NoCheckpoints
from .results.record import Result
from .search.evolution import evolve
from .search.state import MIGRATION_FIELDS, SearchState
from .tree.diagnosis import warn_if_doubtful, warn_of_rival
from .tree.exemplars import Exemplars, exemplar_table
from .tree.growing import Clustering
from .tree.labelling import Block, label_blocks
from .tree.routes import Route
from .utils.precompile import compiling_ahead
from .utils.threads import serial_blas

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    table: Table
    result: Result  # without its exemplars and timings
    blocks: Iterator[Block]  # the labels, made as rank 0 asks for them; none on other ranks
    exemplars: Exemplars

    def completed(self, comm: Communicator, timer: Timer) -> Result:
        """The whole result. Every rank calls this, once the `with` block of `run` has ended."""
        found = list(comm.collect_values(self.exemplars.best))
        exemplars = comm.on_root(lambda: exemplar_table(found, len(self.result.sizes)))
        return replace(self.result, exemplars=exemplars, timings=timer.by_rank())


@contextmanager
def run(
    read: Callable[[], Table],
    config: Config,
    comm: Communicator,
    timer: Timer,
    checkpoints: NoCheckpoints,
) -> Iterator[Outcome]:
    """Cluster what `read` returns. The rows stay on their devices until the `with` block ends."""
    stage = timer.stage

    def saved(name: str, work: Callable[..., Any], *arguments: Any) -> Any:
        return stage(name, checkpoints.stage, name, partial(work, *arguments))

    table, job = _start(read, config, comm, timer, checkpoints)
    with ExitStack() as held:
        held.enter_context(compiling_ahead(job.device.backend, spare_cores(job.config.threads)))
        prepared, rows = stage("prepare", _load, table, job)
        held.enter_context(closing(rows.local))
        held.enter_context(kernels_ahead(job.device, rows.shape[1]))
        held.enter_context(serial_blas())
        preset = stage("sample", make_preset, rows, prepared.diagonal2, job.config)
        search = stage("evolve", _evolve, preset, job, timer, checkpoints)
        niches = saved("merge", preset.merge, search, job)
        refined = saved("refine", rows.lead, preset.refine, niches)
        linked = saved("link", rows.lead, preset.link, refined)
        rare = saved("scan", rows.lead, preset.scan, linked)
        clustering = saved("tree", rows.lead, preset.tree, linked, niches, rare, job.device)
        result = _result(table, job, prepared, rows, preset, search, clustering)
        exemplars = Exemplars(result.prepared_centers, result.sizes)
        mine = label_blocks(rows.part, _own_part(prepared, job), result.model, exemplars)
        with timer.timing("label"), closing(mine):
            blocks = comm.collect_streams(mine)
            yield Outcome(table, result, blocks, exemplars)
            deque(blocks, maxlen=0)  # the other ranks send theirs here


def _start(
    read: Callable[[], Table],
    config: Config,
    comm: Communicator,
    timer: Timer,
    checkpoints: NoCheckpoints,
) -> tuple[Table, Job]:
    """Open the input and plan the job. What can be refused without the input is refused first."""
    config = checkpoints.inherit(config)
    device = choose_device(config, comm)
    config = resolve(config, device, comm)
    with timer.timing("read"), comm.collective_errors():
        table, device = colocate(read(), device)
    check_agreement(partial(fingerprint, table.values), config, comm)

    free = free_per_rank(device, comm)
    with comm.collective_errors():
        plan = checkpoints.keep_blocks(make_plan(config, table.shape, comm.size, free))
    devices = tuple(comm.allgather(device.describe()))
    columns = config.components or table.shape[1]
    device = replace(device, held_rows=held_rows(plan, config, free, columns))
    job = Job(replace(config, layout=plan.layout), comm, device, devices, plan)
    log.info(f"{table.source}: {table.shape[0]:,} rows by {table.shape[1]:,}; {job.describe()}")
    checkpoints.start(table, job)
    return table, job


def _load(table: Table, job: Job) -> tuple[TrainingRows, DistributedRows]:
    partition = job.partition
    prepared = fit_preparation(table, job.config, partition, axes_rule(job.config))
    spanned = not holds_shard(job.config)
    held = _own_part(prepared, job) if spanned else prepared
    with partition.collective_errors():
        local = open_backend(held, job.device, job.plan.block_rows)
    return prepared, DistributedRows(local, partition, prepared.shape[0] if spanned else None)


def _own_part(prepared: Prepared, job: Job) -> Prepared:
    return prepared.stretch(*job.partition.span(prepared.shape[0]))


def _evolve(preset: Preset, job: Job, timer: Timer, checkpoints: NoCheckpoints) -> SearchState:
    def monitor(state: SearchState, hosts: Hosts) -> bool:
        timer.advance(state.generation, state.end)
        return checkpoints.save_if_due(state, hosts)

    search = evolve(preset, job, monitor, checkpoints.resumed)
    checkpoints.stop_if_asked()
    return search


def _result(
    table: Table,
    job: Job,
    prepared: TrainingRows,
    rows: DistributedRows,
    preset: Preset,
    search: SearchState,
    clustering: Clustering,
) -> Result:
    model = clustering.model
    centers, nodes = cluster_centers(model, model.prototypes.rows), model.tree.clusters
    sizes = model.tree.size[nodes]
    stability = None if clustering.route == Route.THESIS else model.tree.stability[nodes]
    preview = job.on_root(lambda: model.label(rows.local.with_rows(prepared.preview)))
    if job.comm.rank == 0:
        warn_if_doubtful(stability, sizes, prepared.preview, preview.labels, job.config)
        warn_of_rival(clustering.levels, len(sizes), job.config)
    found = {"population": preset.population, "generations": search.generation, **table.read_as}
    return Result(
        config=replace(job.config, **found),
        source=table.source,
        schema=table.schema,
        devices=job.devices,
        rows=table.shape[0],
        skipped=table.shape[0] - rows.shape[0],
        centers=prepared.preparation.restore(centers),
        sizes=sizes,
        preparation=prepared.preparation,
        model=model,
        sample_rows=prepared.preview,
        sample_labels=preview.labels,
        operators=tuple(preset.operators),
        history=search.fitness_history(prepared.preparation.unit),
        migrations=dict(zip(MIGRATION_FIELDS, search.migration_table().T, strict=True)),
        timings={},
        front=clustering.levels,
        stability=stability,
        route=str(clustering.route),
        sources=table.sources,
        input_paths=tuple(source_name(path.absolute()) for path in table.files.paths),
        axes=table.embedding.marks if table.embedding else (),
    )
