"""Passes on the GPU: 2^20 rows, 1,024 centres, median ms"""

import math
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cupy
import numpy as np

from ecsago_islands.backends.cuda.exact import exact_batch
from ecsago_islands.backends.cuda.tensor import TensorBatch
from ecsago_islands.backends.cuda.tiles import COLUMNS
from ecsago_islands.backends.device import Device
from ecsago_islands.backends.factory import open_backend
from ecsago_islands.backends.reference import ReferenceBackend
from ecsago_islands.config import Config
from ecsago_islands.parallel.communicator import Communicator
from ecsago_islands.parallel.devices import choose_device
from ecsago_islands.utils.threads import serial_blas

from ..data import many
from .gpu_meters import ceilings, device_ms
from .timing import median_seconds, row

ROWS, CENTERS, THRESHOLD, BLOCK = 1 << 20, 1024, 0.3, 256
WIDTHS = (2, 32, 256)
NEIGHBORS = 256  # rows in a ball of preset auto, about
WIDE_COLUMNS, PROTOTYPES = 384, 4096


def thesis_pass(rows, centers, sigma2):
    """A function that runs the baseline on resident data, and returns its sums. Needs 22 GB."""
    module = cupy.RawModule(code=Path(__file__).with_name("thesis_kernels.cu").read_text())
    rows, centers, sigma2 = (cupy.asarray(array, np.float64) for array in (rows, centers, sigma2))
    d2, weight = cupy.empty((2, CENTERS, ROWS))
    count, total, scale, fitness = cupy.empty((4, CENTERS))
    columns = rows.shape[1]

    def launch(name, blocks, *arguments, shared=0):
        module.get_function(name)((blocks,), (BLOCK,), arguments, shared_mem=shared)

    def run():
        launch("distances", CENTERS, rows, centers, ROWS, columns, d2, shared=8 * columns)
        launch("weights", 1 << 16, d2, sigma2, ROWS, d2.size, THRESHOLD, weight)
        launch("reduce", CENTERS, d2, weight, ROWS, count, total)
        launch("update", CENTERS // BLOCK, count, total, CENTERS, 1e-9, 1e9, scale, fitness)
        return count, total

    return run


def share_of_ceiling(ms, columns, on_tensor_cores, peak, per_pair):
    """The time that the busiest resource would need at its ceiling, as a share of `ms`.

    A pair costs a subtraction and a multiply-add per column, or one tensor-core multiply-add, and
    then `per_pair` float32 operations.
    """
    needs = {
        "float32": ROWS * CENTERS * (per_pair + 2 * columns * (not on_tensor_cores)),
        "float16": ROWS * CENTERS * columns * on_tensor_cores,
        "memory": ROWS * columns * (2 if on_tensor_cores else 4),
    }
    limit = max(needs, key=lambda name: needs[name] / peak[name])
    return f"{needs[limit] / peak[limit] / ms:.0%} of {limit}"


def against_the_thesis(gpu, rows, centers, peak):
    columns = rows.shape[1]
    # The mean d² from each centre: every ball holds over half of the rows.
    radii2 = columns + np.square(centers, dtype=float).sum(axis=1)
    baseline = thesis_pass(rows, centers, radii2 / (-2 * math.log(THRESHOLD)))
    ours, (count, total) = gpu.ball_sums(centers, radii2), map(cupy.asnumpy, baseline())
    reference = ReferenceBackend(rows).ball_sums(centers[:1], radii2[:1])
    assert np.allclose([count[0], total[0]], [reference.count[0], reference.d2[0]], rtol=1e-9)
    error = max(np.abs(ours.count / count - 1).max(), np.abs(ours.d2 / total - 1).max())
    assert error < 2e-3, error

    [(_, upload)] = gpu.balls.batches(centers, radii2)
    batch = upload(centers, radii2)
    theirs, ms = device_ms(baseline, 3), device_ms(batch.sums)
    exact = device_ms(exact_batch(gpu.rows, ROWS, centers, radii2).sums)
    share = share_of_ceiling(ms, columns, isinstance(batch, TensorBatch), peak, 3)
    times = f"{theirs:.1f}", f"{ms:.3f}", f"{theirs / ms:.0f}", f"{exact:.2f}"
    return columns, *times, share, f"{error:.0e}"


def against_the_cpu(gpu, cpu, rows, centers, peak):
    columns, reference = rows.shape[1], ReferenceBackend(rows[: ROWS // 64])
    radii2 = np.partition(reference.distances2(centers), NEIGHBORS // 64, axis=1)[
        :, NEIGHBORS // 64
    ]
    rate = np.full(CENTERS, 32 / radii2.mean())
    mixture = SimpleNamespace(
        centers=centers, offset=np.zeros(CENTERS), rate=rate, noise_nll=np.inf
    )
    quick = any(
        isinstance(upload(centers[part], radii2[part]), TensorBatch)
        for part, upload in gpu.balls.batches(centers, radii2)
    )
    passes = {
        "Sums": (lambda on: on.ball_sums(centers, radii2), quick, 3),
        "Radial histograms": (lambda on: on.radial_histograms(centers, radii2), quick, 1),
        "Mean shift": (lambda on: on.mean_shift_sums(centers, radii2), quick, 1),
        "E-step": (lambda on: on.mixture_sums(mixture), columns in COLUMNS, 2),
        "Labels": (
            lambda on: on.mixture_owners(mixture, np.arange(CENTERS)),
            columns in COLUMNS,
            2,
        ),
    }
    for name, (run, on_tensor_cores, per_pair) in passes.items():
        ours = 1e3 * median_seconds(lambda run=run: run(gpu), 9)[0]
        theirs = 1e3 * median_seconds(lambda run=run: run(cpu), 3)[0]
        share = share_of_ceiling(ours, columns, on_tensor_cores, peak, per_pair)
        yield name, columns, f"{ours:.2f}", share, f"{theirs:.0f}", f"{theirs / ours:.0f}"


def wide_passes(device):
    """Labels and one E-step on resident rows, with prototypes that lie apart and that overlap."""
    row(f"{WIDE_COLUMNS} columns, {PROTOTYPES:,} prototypes", "Labels", "Refinement round")
    for name, clusters in (("A cluster each", PROTOTYPES), ("32 to a cluster", PROTOTYPES // 32)):
        rows, truth = many(ROWS, WIDE_COLUMNS, clusters, 0)
        # Each prototype is the mean of 16 rows of one cluster.
        order, cluster = np.argsort(truth, kind="stable"), np.arange(PROTOTYPES) % clusters
        first = np.searchsorted(truth[order], cluster) + np.arange(PROTOTYPES) // clusters * 16
        centers = rows[order[first[:, None] + np.arange(16)]].mean(axis=1, dtype=float)
        offset, rate = np.zeros(PROTOTYPES), np.full(PROTOTYPES, 0.5)
        mixture = SimpleNamespace(centers=centers, offset=offset, rate=rate, noise_nll=np.inf)
        with closing(open_backend(rows, device)) as gpu:
            refining, sums = median_seconds(partial(gpu.mixture_sums, mixture), 9)
            mixture.centers = np.float32(centers)  # as in a fitted model
            labelling, (owner, _) = median_seconds(partial(gpu.mixture_owners, mixture, cluster), 9)
        assert np.array_equal(cluster[owner], truth)
        assert np.isclose(sums.moments.weight.sum(), ROWS)
        row(name, f"{1e3 * labelling:.1f}", f"{1e3 * refining:.1f}")


def measure(bench):
    wide_passes(bench.device)
    peak = ceilings()
    print("Ceilings, in 10^12 a second:", {name: round(v * 1e-9, 1) for name, v in peak.items()})
    row("Columns", "Thesis design", "Ours", "Ratio", "Ours in float32", "Share", "Error")
    others = []
    for columns in WIDTHS:
        rows = np.random.default_rng(columns).standard_normal((ROWS, columns), np.float32)
        centers = rows[:CENTERS].copy()
        with (
            closing(open_backend(rows, bench.device)) as gpu,
            closing(open_backend(rows, Device("cpu", bench.device.threads))) as cpu,
        ):
            row(*against_the_thesis(gpu, rows, centers, peak))
            with serial_blas():
                others += against_the_cpu(gpu, cpu, rows, centers, peak)
    row("Pass, host to host", "Columns", "GPU", "Share", "CPU", "Gain")
    for cells in others:
        row(*cells)
    cupy.get_default_memory_pool().free_all_blocks()


if __name__ == "__main__":  # the wide passes alone, which take seconds
    wide_passes(choose_device(Config(backend="cuda"), Communicator()))
