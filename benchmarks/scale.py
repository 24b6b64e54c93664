"""Memory against the dry run's plan, the cost of streaming, and time by stage on several ranks."""

import argparse
import os
import re
import shlex
import tempfile
from pathlib import Path

import h5py
import numpy as np
from sklearn.metrics import adjusted_rand_score

from .data import write_planted
from .speed.timing import row, run_command, run_python, timed

PROJECTED_ROWS, PROJECTED_RANKS = 10**9, (8, 64)
# The command, and then the peak of its resident memory.
WATCHED = """
import pathlib, sys
from ecsago_islands.cli import main
status = main(sys.argv[1:])
print(pathlib.Path("/proc/self/status").read_text())
sys.exit(status)
"""


def run(source, ranks, flags, options):
    """Wall time, the planned and the measured GB per rank, the labels, and the timings."""
    result = source.with_suffix(".h5")
    launcher = [*shlex.split(options.launcher), "-n", str(ranks)] if ranks > 1 else ()
    words = source, "-o", result, "--overwrite", "--seed", 0, "--backend", options.backend, *flags
    plan = run_python("-m", "ecsago_islands", *words, "--dry-run", launcher=launcher).stdout
    planned = {kind: float(gb) for kind, gb in re.findall(r"(host|gpu) +([\d.]+) GB", plan)}

    def work():
        return timed(lambda: run_python("-c", WATCHED, *words, launcher=launcher))

    if options.backend == "cuda":
        from .speed.gpu_meters import watched

        (seconds, done), taken = watched(work)
    else:
        (seconds, done), taken = work(), 0
    peaks = [1024 * int(kb) for kb in re.findall(r"VmHWM:\s+(\d+)", done.stdout)]
    measured = {"host": max(peaks) / 1e9, "gpu": taken / ranks / 1e9}
    memory = ", ".join(f"{kind} {gb:.2f} / {measured[kind]:.2f}" for kind, gb in planned.items())
    with h5py.File(result) as file:
        timings = {stage: spent[()] for stage, spent in file["rank_timings"].items()}
        return seconds, memory, file["labels"][()], timings


def project(timings, rows, ranks, write_seconds):
    """Scale each stage of a sharded run by what its work is proportional to."""
    compute = {stage: spent[:, 0] for stage, spent in timings.items()}
    labelling = compute["label"][1:].max()
    levels = compute["front"][0]
    messages = sum(spent[0, 1] for stage, spent in timings.items() if stage != "label")
    refining = compute["refine"] + compute["link"]
    more_rows = PROJECTED_ROWS / rows
    for count in PROJECTED_RANKS:
        share, more_ranks = more_rows * ranks / count, count / ranks
        stages = {
            "prepare": share * compute["prepare"].max(),
            "sample and evolve": more_rows**0.5 * (compute["sample"] + compute["evolve"]).max(),
            "merge and messages": more_ranks * (compute["merge"][0] + messages),
            "refine and label": share * (refining.max() + labelling),
            "levels": levels,
            "write": more_rows * (timings["label"][0, :2].sum() - labelling + write_seconds),
        }
        seconds = ", ".join(f"{name} {value:.1f}" for name, value in stages.items())
        print(f"Projection for {count} ranks: {seconds}; in all {sum(stages.values()):.0f} s")


def sync_seconds(path, rows):
    """What flushing a result's labels takes, which ends too late to be stored in the result."""
    with path.open("wb") as file:
        file.write(bytes(8 * rows))
        file.flush()
        return timed(lambda: os.fsync(file.fileno()))[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--columns", type=int, default=32)
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--backend", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--launcher", default="mpirun", help="without its -n")
    options = parser.parse_args()
    quarter = options.rows * options.columns / 1e9
    cases = {
        "One rank": (1, ()),
        f"One rank, within {quarter:.2g} GB": (1, ("--device-memory", quarter)),
        f"{options.ranks} ranks, sharded": (options.ranks, ("--layout", "sharded")),
    }
    with tempfile.TemporaryDirectory() as folder:
        source, first = Path(folder) / "rows.npy", None
        write_planted(source, 100_000, options.columns, 1)
        run_command(source, "--backend", options.backend)  # warms the caches
        truth = write_planted(source, options.rows, options.columns, os.cpu_count())
        row("Run", "Command, s", "Stages, s", "GB planned / measured", "ARI", "Same labels")
        for name, (ranks, flags) in cases.items():
            seconds, memory, labels, timings = run(source, ranks, flags, options)
            first = labels if first is None else first
            stages = sum(spent[0].sum() for spent in timings.values())
            score = adjusted_rand_score(truth, labels[-len(truth) :])
            same = f"{np.mean(labels == first):.4%}"
            row(name, f"{seconds:.1f}", f"{stages:.1f}", memory, f"{score:.3f}", same)

        row("Stage", "Compute, communication and waiting on rank 0", "Mean of the others")
        for stage, spent in timings.items():
            row(stage, np.round(spent[0], 2), np.round(spent[1:].mean(axis=0), 2))
        project(timings, options.rows, options.ranks, sync_seconds(source, options.rows))


if __name__ == "__main__":
    main()
