"""The commands that start from a result, each timed as a whole process.

python -m benchmarks.after_fit FOLDER [--parts duplicates edit sample] [--data DATA]
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from ecsago_islands import ECSAGO

from .data import labelled_sets, long_tail, write_planted

COMMAND = [sys.executable, "-m", "ecsago_islands"]
BLOCK_ROWS, COLUMNS, TOPICS, SIMILARITY = 50_000, 384, 3000, 0.9


def timed(line, runs=1):
    """The last of so many runs, since the first compiles kernels."""
    for _ in range(runs):
        start = time.perf_counter()
        done = subprocess.run(
            [*COMMAND, *line.split(), "--overwrite"], capture_output=True, text=True
        )
        seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(done.stderr)
    print(f"| {line} | {seconds:.1f} s |", flush=True)


def write_near_copies(path, rows):
    """Unit rows in round topics. In each block, the last tenth are near the first tenth, at
    similarities from just over SIMILARITY to 1, and the tenth before those are copies of one row.
    """
    centers = np.random.default_rng(0).standard_normal((TOPICS, COLUMNS), np.float32)
    header, tenth = (
        np.lib.format.open_memmap(path, "w+", "f4", (rows, COLUMNS)).offset,
        BLOCK_ROWS // 10,
    )

    def write(start):
        rng = np.random.default_rng([1, start])
        X = rng.standard_normal((BLOCK_ROWS, COLUMNS), np.float32)
        X[:-tenth] += centers[rng.integers(TOPICS, size=BLOCK_ROWS - tenth)]
        X[-2 * tenth : -tenth] = centers[0]
        X /= np.linalg.norm(X, axis=1, keepdims=True)
        cosine = np.float32(rng.uniform(SIMILARITY + 0.01, 1, (tenth, 1)))
        X[-tenth:] = cosine * X[:tenth] + np.sqrt(1 - cosine**2) * X[-tenth:]
        with path.open("rb+") as file:
            file.seek(header + X[0].nbytes * start)
            file.write(X.data)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, range(0, rows, BLOCK_ROWS)))
    first = (np.arange(0, rows, BLOCK_ROWS)[:, None] + np.arange(tenth)).ravel()
    return first, first + BLOCK_ROWS - tenth


def duplicates(options):
    pairs = write_near_copies(Path("near.npy"), options.rows)
    timed("near.npy -o near.h5 --seed 0")
    timed(f"duplicates near.h5 near.npy --similarity {SIMILARITY} -o near.parquet", 2)
    found, X = pq.read_table("near.parquet"), np.load("near.npy", "r")
    rows, keep = found["row"].to_numpy(), found["keep"].to_numpy()
    kept, some = np.ones(len(X), bool), slice(None, None, len(rows) // 100_000 + 1)
    kept[rows] = False
    a, b = (X[at[some]] / np.linalg.norm(X[at[some]], axis=1)[:, None] for at in (rows, keep))
    print(f"Dropped {len(rows):,}, at a least similarity of {(a * b).sum(axis=1).min():.4f}")
    print(f"Planted pairs that remain: {np.mean(kept[pairs[0]] & kept[pairs[1]]):.3%}")
    print(f"Copies that remain: {kept.reshape(-1, 10, BLOCK_ROWS // 10)[:, 8].sum()}", flush=True)


def edit(options):
    write_planted(Path("rows.npy"), 10 * options.rows, 8, os.cpu_count())
    timed("rows.npy -o rows.h5 --seed 0")
    timed("edit rows.h5 -o edited.h5 --split 0:2 --merge 4,7 --name 3=third", 2)
    timed("sample edited.h5 --rows 1000000 -o sample.parquet", 2)
    timed("export edited.h5 -o tables --format parquet")
    timed("report edited.h5")
    timed("predict edited.h5 rows.npy -o labels.h5")


def sample(options):
    clinc = next(s for s in labelled_sets(options.data, "embeddings") if s[0] == "clinc")
    for seed in range(3):
        X, y = long_tail(*clinc[1:], 300_000, 4, seed)
        ECSAGO(random_state=seed).fit(X).save("tail.h5")
        timed(f"sample tail.h5 --rows {len(y) // 20} -o tail.parquet")
        rare = np.isin(y, np.argsort(np.bincount(y))[: (y.max() + 1) // 4])
        gain = rare[pq.read_table("tail.parquet")["row"].to_numpy()].mean() / rare.mean()
        print(f"Rows of the smallest quarter of classes, over a random sample's: {gain:.1f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (duplicates, edit, sample)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for files of some tens of GB")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rows", type=int, default=10_000_000, help="edit takes ten times as many")
    parser.add_argument("--data", type=lambda name: Path(name).resolve(), help="for sample")
    options = parser.parse_args()
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path.cwd()), os.environ.get("PYTHONPATH", "")])
    os.chdir(options.folder)
    for name in options.parts:
        parts[name](options)
