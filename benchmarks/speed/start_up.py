"""The command on 150 rows: median seconds"""

import os

import numpy as np

from ..data import planted
from .timing import median_seconds, row, run_command, run_python

# Only what a run on that backend loads.
IMPORTS = {"cpu": "numpy, numba, h5py, threadpoolctl, scipy.linalg, scipy.sparse"}
IMPORTS["cuda"] = IMPORTS["cpu"] + ", cupy"


def start(source, backend):
    caches = {name: str(source.parent / backend) for name in ("NUMBA_CACHE_DIR", "CUPY_CACHE_DIR")}

    def run():
        return run_command(source, "--backend", backend, env=os.environ | caches)[0]

    cold, warm = run(), median_seconds(run, 3)[0]
    bare = median_seconds(lambda: run_python("-c", f"import {IMPORTS[backend]}"), 3)[0]
    row(backend, f"{cold:.1f}", f"{warm:.2f}", f"{bare:.2f}", f"{warm / bare:.1f}")


def measure(bench):
    source = bench.folder / "rows.npy"
    np.save(source, planted(150, 4, 3, 0, 10, 1, 0)[0])
    row("Backend", "Caches empty", "Caches warm", "Bare import", "Ratio")
    for backend in sorted({"cpu", bench.device.backend}):
        start(source, backend)
    seconds = median_seconds(lambda: run_python("-m", "ecsago_islands", "--help"))[0]
    print(f"--help: {seconds:.2f}")
