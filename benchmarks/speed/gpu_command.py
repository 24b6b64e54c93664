"""The command on 100 million rows by 32, from .npy in the page cache to HDF5"""

import time
from concurrent.futures import ThreadPoolExecutor

import cupy
import h5py
import numpy as np
from sklearn.metrics import adjusted_rand_score

from ..data import draw_rows, lay_out
from .timing import run_command, stage_seconds

ROWS, COLUMNS, CLUSTERS, NOISE, BLOCK = 100_000_000, 32, 100, 0.1, 500_000


def write_planted(path, threads):
    """Rows as `planted` makes them, block by block. Returns the last block's labels."""
    rng = np.random.default_rng(0)
    layout = lay_out(COLUMNS, CLUSTERS, 10, 30, rng)
    trial = draw_rows(layout, BLOCK, 0, rng)[0]
    box = trial.min(axis=0), trial.max(axis=0)
    header = np.lib.format.open_memmap(path, "w+", np.float32, (ROWS, COLUMNS)).offset

    def write(start):
        X, y = draw_rows(layout, BLOCK, NOISE, np.random.default_rng([1, start]), box)
        with path.open("rb+") as file:
            file.seek(header + 4 * COLUMNS * start)
            file.write(X.data)
        return y.astype(np.int8)

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(write, range(0, ROWS, BLOCK)))[-1]


def watched(work):
    """The result of `work`, and the most device memory that other processes took meanwhile."""
    free = least = cupy.cuda.Device().mem_info[0]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            least = min(least, cupy.cuda.Device().mem_info[0])
            time.sleep(0.02)
    return running.result(), free - least


def measure(bench):
    source = bench.folder / "rows.npy"
    np.save(source, np.random.default_rng(0).random((100_000, COLUMNS), np.float32))
    run_command(source, "--backend", "cuda")  # warms the caches
    truth = write_planted(source, bench.device.threads)
    runs = [watched(lambda: run_command(source, "--backend", "cuda")) for _ in range(3)]
    times, result = [seconds for (seconds, _), _ in runs], runs[-1][0][1]
    with h5py.File(result) as file:
        score = adjusted_rand_score(truth, file["labels"][-BLOCK:])
        print(f"{len(file['clusters/sizes'])} clusters; ARI {score:.3f} on the last {BLOCK:,} rows")
    print(f"Median {np.median(times):.1f} s of {np.round(times, 1)}")
    print("Last run:", {name: round(value, 2) for name, value in stage_seconds(result).items()})
    memory = max(taken for _, taken in runs)
    print(f"Device memory {memory / 1e9:.1f} GB, {memory / (4 * ROWS * COLUMNS):.2f} of the data")
