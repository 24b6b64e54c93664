"""Whole fits, from a host array to labels: median seconds"""

import cupy

from ..data import ari, grown, labelled_sets, many, planted
from .kmeans import gpu_kmeans
from .timing import fit_seconds, median_seconds, row

LARGE = 10_000_000, 32, 100, 0.1, 10, 30, 0
MANY = (3_000_000, 32, 5000, 0), (3_160_000, 1024, 3550, 0), (10_000_000, 128, 20_000, 0)
GROWN_ROWS, SCORED, REPEATS = 2_000_000, 2_000_000, 3


def sets(folder):
    """One at a time, as the largest takes 13 GB."""
    if folder:
        [(X, y)] = [one[1:] for one in labelled_sets(folder, "embeddings") if one[0] == "clinc"]
        yield "clinc", X, y
        yield f"grown from clinc to {GROWN_ROWS:,} rows", *grown(X, y, GROWN_ROWS, 0)
    for shape in MANY:
        yield f"many{shape}", *many(*shape)
    yield f"planted{LARGE}", *planted(*LARGE)


def measure(bench):
    row("Rows", "Seconds", "Clusters", "ARI", "k-means told the count", "Its ARI")
    for name, X, y in sets(bench.options.data):
        ours, labels = fit_seconds(X, REPEATS, backend="cuda")
        cupy.get_default_memory_pool().free_all_blocks()
        count, threads = int(y.max()) + 1, bench.device.threads
        theirs, others = median_seconds(lambda: gpu_kmeans(X, count, threads), 1)  # noqa: B023
        cupy.get_default_memory_pool().free_all_blocks()
        scores = [f"{ari(y[:SCORED], found[:SCORED]):.3f}" for found in (labels, others)]
        row(name, f"{ours:.2f}", labels.max() + 1, scores[0], f"{theirs:.2f}", scores[1])
    seconds = fit_seconds(cupy.asarray(X), REPEATS, backend="cuda")[0]
    print(f"The last from a CuPy array: {seconds:.2f}")
    cupy.get_default_memory_pool().free_all_blocks()
