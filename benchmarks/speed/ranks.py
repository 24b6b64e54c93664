"""The whole command at default settings, on one-thread CPU ranks: median seconds by stage"""

import argparse
import shlex
import tempfile
from pathlib import Path

import h5py
import numpy as np
from sklearn.metrics import adjusted_rand_score

from ..data import many
from .timing import row, run_command, stage_seconds

COLUMNS, CLUSTERS, ROWS_PER_RANK = 48, 300, 2_000_000
LAYOUTS = "replicated", "sharded"
SCORED = 200_000  # rows
FLAGS = "--backend", "cpu", "--threads", 1


def run(source, truth, ranks, layout, launcher):
    launcher = (*shlex.split(launcher), "-n", str(ranks)) if ranks > 1 else ()
    seconds, result = run_command(source, *FLAGS, "--layout", layout, launcher=launcher)
    with h5py.File(result) as file:
        score = adjusted_rand_score(truth[:SCORED], file["labels"][:SCORED])
    stages = stage_seconds(result)
    return {**stages, "other": seconds - sum(stages.values()), "command": seconds, "ARI": score}


def compare(folder, ranks, rows, launcher, layouts=LAYOUTS, repeats=1):
    """One rank, on which the layouts do not differ, and then `ranks` in each layout."""
    source = folder / "rows.npy"
    X, truth = many(rows, COLUMNS, CLUSTERS, 0)
    np.save(source, X)
    del X
    print(f"many({rows:_}, {COLUMNS}, {CLUSTERS}, 0)")
    alone = None
    for count, layout in [(1, LAYOUTS[0]), *((ranks, layout) for layout in layouts)]:
        runs = [run(source, truth, count, layout, launcher) for _ in range(repeats)]
        figures = {name: np.median([one[name] for one in runs]) for name in runs[0]}
        if alone is None:
            alone = figures["command"]
            row("Ranks", "Layout", *figures, "Speed-up")
        row(count, layout, *(f"{x:.2f}" for x in (*figures.values(), alone / figures["command"])))


def compile_kernels(folder):
    np.save(source := folder / "rows.npy", many(100_000, COLUMNS, CLUSTERS, 0)[0])
    run_command(source, *FLAGS)


def measure(bench):
    compile_kernels(bench.folder)
    for ranks in (2, 8):
        if ranks <= bench.device.threads:
            compare(bench.folder, ranks, ranks * ROWS_PER_RANK, bench.options.launcher)
        else:
            print(f"Left out: {ranks} ranks need as many cores")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 8])
    parser.add_argument("--rows", type=int, help=f"default: {ROWS_PER_RANK:,} for each rank")
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--launcher", default="mpirun", help="without its -n")
    parser.add_argument("--warm", action="store_true", help="the kernels are compiled already")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if not options.warm:
            compile_kernels(Path(name))
        for ranks in options.ranks:
            rows = options.rows or ranks * ROWS_PER_RANK
            compare(Path(name), ranks, rows, options.launcher, options.layouts, options.repeats)


if __name__ == "__main__":
    main()
