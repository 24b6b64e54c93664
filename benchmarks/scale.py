"""Memory against the dry run's plan, the cost of streaming, and time by stage on several ranks."""

import argparse
import math
import os
import re
import shlex
import tempfile
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import h5py
import numpy as np
from sklearn.metrics import adjusted_rand_score

from .data import labelled_sets, long_tail, many, write_planted
from .speed.timing import row, run_command, run_python, timed

PROJECTED_TIMES, PROJECTED_RANKS = (1, 100), (8, 64)
CASES = "one", "streamed", "replicated", "sharded"
SCORED = 500_000  # rows
# The command, and then what its result cannot hold: the time of the thread that labels, that of
# the last flush, and the peak of resident memory.
WATCHED = """
import os, pathlib, re, sys, time
from ecsago_islands.cli import main
from ecsago_islands.tree import labelling

spent, blocks = {"labelling": 0, "flush": 0}, labelling._blocks

def clocked(name, work):
    def call(*arguments):
        start, result = time.perf_counter(), work(*arguments)
        spent[name] += time.perf_counter() - start
        return result
    return call

def clocked_blocks(*arguments):
    made = blocks(*arguments)
    while block := clocked("labelling", next)(made, None):
        yield block

labelling._blocks, os.fsync = clocked_blocks, clocked("flush", os.fsync)
status = main(sys.argv[1:])
peak = re.search(r"VmHWM:\\s+(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(f"watched {spent['labelling']} {spent['flush']} {1024 * int(peak)}")
sys.exit(status)
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    memory: str  # GB per rank, planned and measured
    labels: np.ndarray
    timings: dict  # by stage: ranks by compute, communication and waiting
    labelling: float  # seconds of the slowest rank, which overlap collecting and writing
    output: float  # seconds from the first label to the flushed file


def run(source, case, options):
    result, ranks = source.with_suffix(".h5"), options.ranks if case in CASES[2:] else 1
    threads = ("--threads", options.threads) if options.threads else ()
    flags = ("--layout", case, *threads) if ranks > 1 else threads
    flags = ("--device-memory", source.stat().st_size / 4e9) if case == "streamed" else flags
    launcher = [*shlex.split(options.launcher), "-n", str(ranks)] if ranks > 1 else ()
    words = source, "-o", result, "--seed", 0, "--backend", options.backend, *flags
    result.unlink(missing_ok=True)
    plan = run_python("-m", "ecsago_islands", *words, "--dry-run", launcher=launcher).stdout
    planned = {kind: float(gb) for kind, gb in re.findall(r"(host|gpu) +([\d.]+) GB", plan)}

    def work():
        return timed(lambda: run_python("-c", WATCHED, *words, launcher=launcher))

    if options.backend == "cuda":
        from .speed.gpu_meters import watched

        (seconds, done), taken = watched(work)
    else:
        (seconds, done), taken = work(), 0
    by_rank = re.findall(r"watched (\S+) (\S+) (\d+)", done.stdout)
    labelling, flush, peak = np.array(by_rank, float).max(axis=0)
    measured = {"host": peak / 1e9, "gpu": taken / ranks / 1e9}
    memory = ", ".join(
        f"{kind} {gb:.2f} / {measured[kind]:.2f} ({gb / measured[kind] - 1:+.0%})"
        for kind, gb in planned.items()
    )
    with h5py.File(result) as file:
        timings = {stage: spent[()] for stage, spent in file["rank_timings"].items()}
        output = timings["label"][0].sum() + flush
        return Run(seconds, memory, file["labels"][()], timings, labelling, output)


def compare(source, truth, cases, options):
    """`truth` is that of the last rows. Returns the runs."""
    row("Run", "Command, s", "Stages, s", "GB planned / measured", "ARI", "Same labels")
    runs, truth = [], truth[-SCORED:]
    for case in cases:
        runs.append(done := run(source, case, options))
        stages = sum(spent[0].sum() for spent in done.timings.values())
        score = adjusted_rand_score(truth, done.labels[-len(truth) :])
        same = f"{np.mean(done.labels == runs[0].labels):.4%}"
        row(case, f"{done.seconds:.1f}", f"{stages:.1f}", done.memory, f"{score:.3f}", same)
    row("Stage", "Compute, communication and waiting on rank 0", "Mean of all ranks")
    for stage, spent in done.timings.items():
        row(stage, np.round(spent[0], 2), np.round(spent.mean(axis=0), 2))
    print(
        f"Labelling, collecting and writing: {done.output:.2f} s, which is "
        f"{done.output - done.labelling:.2f} s more than labelling"
    )
    return runs


def project(alone, several):
    """What rank 0 computes beyond the others, in the stages that it leads, is not divided."""
    whole = sum(spent[0].sum() for spent in alone.timings.values())
    led = [several.timings[stage] for stage in ("merge", "refine", "link", "scan", "tree")]
    serial = sum(spent[0, 0] - spent[1:, 0].mean() for spent in led)
    sent = sum(spent[0, 1] for spent in several.timings.values()) / math.log2(len(led[0]))
    print(f"Rank 0 alone: {serial:.1f} s, or {serial / whole:.0%} of the {whole:.1f} s on one rank")
    for more, count in product(PROJECTED_TIMES, PROJECTED_RANKS):
        divided, led = more * (whole - serial) / count, serial + sent * math.log2(count)
        seconds = divided + math.sqrt(more) * led  # the search and the graph follow the root
        print(f"Projection for {more} times the rows on {count} ranks: {seconds:.0f} s")


def measure_long_tails(source, options):
    clinc = next(s for s in labelled_sets(options.data, "embeddings") if s[0] == "clinc")
    for rows, families in options.long_tail:
        print(f"long_tail({rows:_}, {families}, 0)")
        X, truth = long_tail(*clinc[1:], rows, families, 0)
        np.save(source, X)
        del X
        runs = compare(source, truth, options.cases or ("one", "replicated"), options)
        if len(runs[-1].timings["label"]) > len(runs[0].timings["label"]):
            project(runs[0], runs[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--columns", type=int, default=32)
    parser.add_argument(
        "--many",
        type=int,
        nargs=3,
        action="append",
        metavar=("ROWS", "COLUMNS", "CLUSTERS"),
        help="run such sets instead, by default on one rank",
    )
    parser.add_argument(
        "--long-tail",
        type=int,
        nargs=2,
        action="append",
        metavar=("ROWS", "FAMILIES"),
        help="run such sets instead, and project from them",
    )
    parser.add_argument("--data", help="the folder of labelled sets, for those")
    parser.add_argument("--threads", type=int, help="for each rank")
    parser.add_argument("--cases", nargs="+", choices=CASES, help="streamed: in 1/4 of the data")
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--backend", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--launcher", default="mpirun", help="without its -n")
    parser.add_argument("--warm", action="store_true", help="the kernels are compiled already")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "rows.npy"
        for rows, columns, clusters in options.many or ():
            if not options.warm:
                np.save(source, many(50_000, columns, min(clusters, 1500), 0)[0])
                run_command(source, "--backend", options.backend)
            print(f"many({rows:_}, {columns}, {clusters:_}, 0)")
            X, truth = many(rows, columns, clusters, 0)
            np.save(source, X)
            del X
            compare(source, truth, options.cases or CASES[:1], options)
        if options.long_tail:
            measure_long_tails(source, options)
        if options.many or options.long_tail:
            return
        if not options.warm:
            write_planted(source, 100_000, options.columns, 1)
            run_command(source, "--backend", options.backend)
        truth = write_planted(source, options.rows, options.columns, os.cpu_count())
        with source.open("rb") as file:  # or its pages would still be on their way to the disk
            os.fsync(file.fileno())
        compare(source, truth, options.cases or CASES, options)


if __name__ == "__main__":
    main()
