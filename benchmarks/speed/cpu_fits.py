"""Whole fits on the CPU: median seconds"""

import multiprocessing
import tracemalloc

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from ecsago_islands import ECSAGO

from ..data import planted
from ..peers import hdbscan
from .timing import fit_seconds, row, timed

ROWS, RECIPE = 200_000, (16, 30, 0.1, 10, 10, 0)


def peak_bytes(X):
    """The most memory that a fit allocates at once."""
    tracemalloc.start()
    ECSAGO(random_state=0, backend="cpu").fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def ours(rows):
    X, y = planted(rows, *RECIPE)
    seconds, labels = fit_seconds(X, backend="cpu")
    peak = peak_bytes(X)
    score = adjusted_rand_score(y, labels)
    row(f"Ours, {rows:,} rows", f"{seconds:.3f}", f"{score:.3f}", f"{peak / 1e6:.0f} MB")
    return np.array([seconds, peak])


def timed_hdbscan():
    X, y = planted(ROWS, *RECIPE)
    seconds, labels = timed(lambda: hdbscan(X, None, None))
    return f"{seconds:.1f}", f"{adjusted_rand_score(y, labels):.3f}"


def measure(bench):
    row("Fit", "Seconds", "ARI", "Memory")
    small, large = ours(ROWS), ours(10 * ROWS)
    X, y = planted(ROWS, *RECIPE)
    # Its time depends much on the seed, so each run has another. The first only warms up.
    runs = [
        timed(lambda s=s: KMeans(30, n_init=3, random_state=s).fit_predict(X)) for s in range(8)
    ][1:]
    theirs = np.median([seconds for seconds, _ in runs])
    score = np.median([adjusted_rand_score(y, labels) for _, labels in runs])
    row("KMeans(30, n_init=3)", f"{theirs:.3f}", f"{score:.3f}")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(planted, (100, *RECIPE))  # the limit is for HDBSCAN, not for starting Python
        try:
            row("HDBSCAN", *pool.apply_async(timed_hdbscan).get(bench.options.time_limit))
        except multiprocessing.TimeoutError:
            row("HDBSCAN", f"stopped at {bench.options.time_limit:g}")
    print(f"Ours over KMeans: {small[0] / theirs:.2f}")
    print("Ten times the rows: {:.1f} times the time, {:.1f} the memory".format(*large / small))
