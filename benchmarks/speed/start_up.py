"""The command on 150 rows: median seconds"""

import os
import shlex

import numpy as np

from ..data import planted
from .timing import median_seconds, row, run_command, run_python

# Only what a run on that backend loads.
IMPORTS = {"cpu": "numpy, numba, h5py, threadpoolctl, scipy.sparse"}
IMPORTS["cuda"] = IMPORTS["cpu"] + ", cupy"
RANKS = 4


def start(source, backend, launcher):
    def run(ranks):
        """Each count of ranks has its own caches, which its first run finds empty."""
        folder = str(source.parent / f"{backend}-{ranks}")
        env = os.environ | {"NUMBA_CACHE_DIR": folder, "CUPY_CACHE_DIR": folder}
        words = (*launcher, "-n", str(ranks)) if ranks > 1 else ()
        return run_command(source, "--backend", backend, launcher=words, env=env)[0]

    one, several = run(1), run(RANKS)
    warm = median_seconds(lambda: run(1), 3)[0]
    bare = median_seconds(lambda: run_python("-c", f"import {IMPORTS[backend]}"), 3)[0]
    row(backend, *(f"{figure:.2f}" for figure in (one, several, several / one, warm, bare)))


def measure(bench):
    source = bench.folder / "rows.npy"
    np.save(source, planted(150, 4, 3, 0, 10, 1, 0)[0])
    cold = "Caches empty, 1 rank", f"Caches empty, {RANKS} ranks", "Ratio"
    row("Backend", *cold, "Caches warm, 1 rank", "Bare import")
    for backend in sorted({"cpu", bench.device.backend}):
        start(source, backend, shlex.split(bench.options.launcher))
    seconds = median_seconds(lambda: run_python("-m", "ecsago_islands", "--help"))[0]
    print(f"--help: {seconds:.2f}")
