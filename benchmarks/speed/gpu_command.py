"""The command on 100 million rows by 32, from .npy in the page cache to HDF5"""

import h5py
import numpy as np
from sklearn.metrics import adjusted_rand_score

from ..data import write_planted
from .gpu_meters import watched
from .timing import run_command, stage_seconds

ROWS, COLUMNS = 100_000_000, 32


def measure(bench):
    source = bench.folder / "rows.npy"
    np.save(source, np.random.default_rng(0).random((100_000, COLUMNS), np.float32))
    run_command(source, "--backend", "cuda")  # warms the caches
    truth = write_planted(source, ROWS, COLUMNS, bench.device.threads)
    runs = [watched(lambda: run_command(source, "--backend", "cuda")) for _ in range(3)]
    times, result = [seconds for (seconds, _), _ in runs], runs[-1][0][1]
    with h5py.File(result) as file:
        score = adjusted_rand_score(truth, file["labels"][-len(truth) :])
        print(f"{len(file['clusters/sizes'])} clusters; ARI {score:.3f} on the last block")
    print(f"Median {np.median(times):.1f} s of {np.round(times, 1)}")
    print("Last run:", {name: round(value, 2) for name, value in stage_seconds(result).items()})
    memory = max(taken for _, taken in runs)
    print(f"Device memory {memory / 1e9:.1f} GB, {memory / (4 * ROWS * COLUMNS):.2f} of the data")
