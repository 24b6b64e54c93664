"""Times one fitness pass on the GPU beside the thesis's four-kernel design. Needs 22 GB."""

import math
import statistics
from pathlib import Path

import cupy
import numpy as np

from ecsago_islands.backends.cuda.backend import CudaBackend
from ecsago_islands.backends.cuda.runtime import usable_gpu
from ecsago_islands.backends.reference import ReferenceBackend

ROWS, CENTERS, THRESHOLD, BLOCK = 1 << 20, 1024, 0.3, 256


def device_ms(work, repeats):
    """Median milliseconds between device events, after a warm-up."""
    work()
    times = []
    for _ in range(repeats):
        start, stop = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        work()
        stop.record()
        stop.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, stop))
    return statistics.median(times)


def thesis_pass(rows, centers, sigma2):
    """A function that runs the baseline on resident data, and returns its counts and sums."""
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


def measure(columns):
    rng = np.random.default_rng(columns)
    rows = rng.standard_normal((ROWS, columns), np.float32)
    centers = rows[:CENTERS].copy()
    # The mean d² from each centre: every ball holds over half of the rows.
    radii2 = columns + np.square(centers, dtype=float).sum(axis=1)
    baseline = thesis_pass(rows, centers, radii2 / (-2 * math.log(THRESHOLD)))
    backend = CudaBackend(rows, 0)
    staged = backend.stage_balls(centers, radii2)

    ours, (count, total) = backend.ball_sums(centers, radii2), map(cupy.asnumpy, baseline())
    reference = ReferenceBackend(rows).ball_sums(centers[:1], radii2[:1])
    assert np.allclose([count[0], total[0]], [reference.count[0], reference.d2[0]], rtol=1e-9)
    error = max(np.abs(ours.count / count - 1).max(), np.abs(ours.d2 / total - 1).max())
    assert error < 1e-4, error

    theirs = device_ms(baseline, 3)
    kernels = device_ms(lambda: backend.launch_sums(*staged), 25)
    whole = device_ms(lambda: backend.ball_sums(centers, radii2), 25)
    print(
        f"| {columns} | {theirs:.1f} | {kernels:.3f} | {theirs / kernels:.0f} "
        f"| {whole:.3f} | {theirs / whole:.0f} | {error:.0e} |"
    )


def main():
    print(f"{usable_gpu(0)[1]}: {ROWS:,} rows, {CENTERS:,} centres, median ms")
    print("| Columns | Thesis design | Ours | Ratio | Ours, host to host | Ratio | Error |")
    for columns in (2, 32, 256):
        measure(columns)


if __name__ == "__main__":
    main()
