"""One fitness pass on the CPU: 2^17 rows, 512 centres, median ms"""

from contextlib import closing

import numpy as np

from ecsago_islands.backends.device import Device
from ecsago_islands.backends.factory import open_backend

from .timing import median_seconds, row

ROWS, CENTERS = 1 << 17, 512
BLOCKS = (256, 1024, 4096)  # NumPy is timed with the best of these


def blocked_numpy(rows, centers, radii2, block):
    """Float32 matrix products on all of BLAS's threads, with the other steps in place."""
    count, total = np.zeros((2, len(centers)))
    doubled, norms = -2 * centers.T, np.square(centers).sum(axis=1)
    for start in range(0, len(rows), block):
        part = rows[start : start + block]
        d2 = part @ doubled
        d2 += np.einsum("ij,ij->i", part, part)[:, None]
        d2 += norms
        inside = d2 < radii2
        count += inside.sum(axis=0, dtype=np.int32)
        d2 *= inside
        total += d2.sum(axis=0)
    return count, total


def compare(columns, threads):
    rows = np.random.default_rng(columns).standard_normal((ROWS, columns), np.float32)
    centers = rows[:CENTERS].copy()
    radii2 = columns + np.square(centers).sum(axis=1)
    with closing(open_backend(rows, Device("cpu", threads))) as backend:
        ours, sums = median_seconds(lambda: backend.ball_sums(centers, radii2), 25)
    runs = [median_seconds(lambda b=b: blocked_numpy(rows, centers, radii2, b)) for b in BLOCKS]
    assert np.allclose(runs[0][1], [sums.count, sums.d2], rtol=1e-3)
    theirs = min(seconds for seconds, _ in runs)
    row(columns, f"{1e3 * theirs:.0f}", f"{1e3 * ours:.1f}", f"{theirs / ours:.1f}")


def measure(bench):
    row("Columns", "Blocked NumPy", "Ours", "Ratio")
    for columns in (2, 32):
        compare(columns, bench.device.threads)
