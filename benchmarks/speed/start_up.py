"""The command on the built-in sample: seconds"""

import os
import shlex

from .timing import median_seconds, row, run_python, timed

RANKS = 4


def start(folder, backend, launcher):
    def run(ranks):
        """Each count of ranks has its own caches, which its first run finds empty."""
        caches = str(folder / f"{backend}-{ranks}")
        env = os.environ | {"NUMBA_CACHE_DIR": caches, "CUPY_CACHE_DIR": caches}
        before = (*launcher, "-n", str(ranks)) if ranks > 1 else ()
        words = "-o", folder / "result.h5", "--overwrite", "--seed", 0, "--backend", backend
        return timed(lambda: run_python("-m", "ecsago_islands", *words, launcher=before, env=env))[
            0
        ]

    figures = run(1), run(RANKS), run(1)
    row(backend, *(f"{figure:.1f}" for figure in figures))


def measure(bench):
    row("Backend", "Caches empty, 1 rank", f"Caches empty, {RANKS} ranks", "Caches warm, 1 rank")
    start(bench.folder, bench.device.backend, shlex.split(bench.options.launcher))
    seconds = median_seconds(lambda: run_python("-m", "ecsago_islands", "--help"))[0]
    print(f"--help: {seconds:.2f}")
