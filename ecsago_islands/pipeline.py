"""The run, which the command and the estimator both call.

read -> prepare -> [ evolve <-> migrate ] on every rank -> rank 0: merge -> refine -> label
"""

import hashlib
import logging
import secrets
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict, replace

import numpy as np

from .backends import open_backend
from .backends.protocol import Backend, Device
from .config import Config
from .data.preparation import SKIPPED, fit_preparation, prepare
from .data.table import Table
from .errors import InputError
from .islands.communicator import Communicator
from .islands.placement import place
from .islands.search import MIGRATION_FIELDS, search
from .niches.model import cluster_summary, label_and_number, label_rows
from .presets import make_preset
from .progress import Progress
from .results.result import Result
from .threads import serial_blas

log = logging.getLogger(__name__)


def run(
    read: Callable[[], Table], config: Config, comm: Communicator, progress: Progress
) -> Result | None:
    """Cluster what `read` returns. Every rank calls this, and rank 0 gets the result."""
    device = place(config, comm)
    config = _resolve(config, device, comm)
    devices = tuple(comm.share(device.describe()))

    with ExitStack() as stack:
        with progress.stage("read"), comm.together():
            table = read()
        log.info(_plan(table, config, devices))
        with progress.stage("prepare"), comm.together():
            box, prepared = fit_preparation(table, config.scale, device.threads)
            backend = stack.enter_context(closing(open_backend(prepared, device)))
        _check_agreement(backend, config, comm)
        stack.enter_context(serial_blas())

        preset = make_preset(backend, box, config)
        with progress.stage("evolve"):
            found = search(preset, config, comm, progress.advance)
        if found is None:
            return None

        with progress.stage("merge"):
            niches = preset.merge(found.islands)
        with progress.stage("refine"):
            model = preset.refine(niches)
        with progress.stage("label"):
            model, owned, labelling = label_and_number(backend, model, preset.least_size)

    centers, sizes = cluster_summary(model, owned)
    preparation = prepared.preparation
    fitness = found.history[..., :2] / preparation.unit**2
    return Result(
        config=replace(config, population=preset.population, generations=fitness.shape[1] - 1),
        source=table.source,
        names=table.names,
        devices=devices,
        labels=prepared.align(labelling.labels, SKIPPED),
        membership=prepared.align(labelling.membership, 0),
        centers=preparation.restore(centers),
        sizes=sizes,
        preparation=preparation,
        model=model,
        operators=tuple(preset.operators),
        history={
            "best_fitness": fitness[..., 0],
            "mean_fitness": fitness[..., 1],
            "rates": found.history[..., 2:],
        },
        migrations=dict(zip(MIGRATION_FIELDS, found.migrations.T, strict=True)),
        timings=progress.timings,
    )


def predict(result: Result, table: Table) -> np.ndarray:
    """Label new rows, on the backend that made `result` if this machine has it."""
    backend_name = "auto" if result.config.backend == "cuda" else "cpu"
    device = place(replace(result.config, backend=backend_name), Communicator())
    prepared = prepare(result.preparation, table, device.threads)
    labels = np.empty(0, np.int32)
    if prepared.shape[0]:
        with closing(open_backend(prepared, device)) as backend, serial_blas():
            labels = label_rows(backend, result.model).labels
    return prepared.align(labels, SKIPPED)


def _resolve(config: Config, device: Device, comm: Communicator) -> Config:
    """Fill in the choices that all ranks must make alike."""
    drawn = comm.share(secrets.randbits(32))[0]
    with comm.together():
        return replace(
            config,
            backend=device.backend,
            seed=drawn if config.seed is None else config.seed,
            islands=config.islands or comm.size,
        )


def _plan(table: Table, config: Config, devices: tuple[str, ...]) -> str:
    rows, columns = table.values.shape
    return (
        f"{table.source}: {rows:,} rows by {columns:,}; preset {config.preset}, "
        f"seed {config.seed}, islands {config.islands}, ranks {len(devices)}, "
        f"backend {config.backend} ({devices[0]})"
    )


def _check_agreement(backend: Backend, config: Config, comm: Communicator) -> None:
    """Ranks that differ in their settings would hang, and in their rows would mislead."""
    if comm.size == 1:
        return
    probe = backend.take(np.arange(0, backend.shape[0], -(-backend.shape[0] // 1024)))
    rows = [backend.shape, hashlib.sha256(probe.tobytes()).hexdigest()]
    views = comm.share({"rows": rows, **asdict(replace(config, threads=None))})
    with comm.together():
        for rank, view in enumerate(views):
            if differing := [key for key in view if view[key] != views[0][key]]:
                raise InputError(
                    f"all ranks need the same rows and settings, but ranks 0 and {rank} "
                    f"differ in: {', '.join(differing)}"
                )
