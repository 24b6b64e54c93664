"""Whole fits, from a host array to labels: median seconds"""

from pathlib import Path

import cupy
import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import adjusted_rand_score

from ecsago_islands.backends.cuda.loading import load_rows

from ..data import planted
from .timing import fit_seconds, median_seconds, row

LARGE, SMALL = (10_000_000, 32, 100, 0.1, 10, 30, 0), (2308, 2, 5, 0.25, 10, 3, 0)
ITERATIONS, SEEDING_ROWS = 20, 10_000


def gpu_kmeans(X, count, threads):
    """Seeded by k-means++ on a sample, and with the same pinned upload as ours."""
    defined = f"#define K {count}\n#define COLUMNS {X.shape[1]}\n"
    lloyd = cupy.RawKernel(defined + Path(__file__).with_name("kmeans.cu").read_text(), "lloyd")
    centers = cupy.asarray(kmeans_plusplus(X[:SEEDING_ROWS], count, random_state=0)[0])
    rows, labels = load_rows(X, threads), cupy.empty(len(X), np.int32)
    blocks = 4 * rows.device.attributes["MultiProcessorCount"]
    for _ in range(ITERATIONS):
        sums = cupy.zeros((count, X.shape[1] + 1), np.float32)
        lloyd((blocks,), (256,), (rows, np.int64(len(X)), centers, labels, sums))
        centers = cupy.where(sums[:, -1:] > 0, sums[:, :-1] / sums[:, -1:], centers)
    return labels.get()


def on_both_backends(name, X, y):
    gpu, labels = fit_seconds(X, backend="cuda")
    cpu, _ = fit_seconds(X, 3, backend="cpu")
    score = adjusted_rand_score(y, labels)
    row(name, f"{gpu:.3f}", f"{score:.3f}", f"{cpu:.3f}", f"{cpu / gpu:.1f}")


def measure(bench):
    row("Fit", "GPU", "ARI", "CPU", "Gain")
    X, y = planted(*LARGE)
    on_both_backends(f"planted{LARGE}", X, y)
    seconds, labels = fit_seconds(cupy.asarray(X), backend="cuda")
    row("The same from a CuPy array", f"{seconds:.3f}", f"{adjusted_rand_score(y, labels):.3f}")
    seconds, labels = median_seconds(lambda: gpu_kmeans(X, LARGE[2], bench.device.threads))
    row("k-means, told the count", f"{seconds:.3f}", f"{adjusted_rand_score(y, labels):.3f}")
    on_both_backends(f"planted{SMALL}", *planted(*SMALL))
    cupy.get_default_memory_pool().free_all_blocks()
