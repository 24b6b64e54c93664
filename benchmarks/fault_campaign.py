"""Kill jobs at random moments, resume each, and compare its labels with an unbroken run's."""

import argparse
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle, product
from pathlib import Path

import numpy as np

from ecsago_islands import ECSAGO
from ecsago_islands.results.checkpoints.checkpoint_file import read_checkpoint

from .data import planted
from .speed.timing import row

LAYOUTS, RANKS = ("replicated", "sharded"), (1, 2, 3, 4)
GENERATIONS = 20
TIME_LIMIT = 600  # seconds, after which a job counts as hung
# The command, after it has left its process's number for the killer.
RANK = """
import os, sys
open(os.path.join(sys.argv[1], f"{os.getpid()}.pid"), "x").close()
from ecsago_islands.cli import main
sys.exit(main(sys.argv[2:]))
"""


def start(options, source, folder, layout, ranks, *flags):
    """Returns once the job has read its input, and so is past Python's start-up."""
    launcher = [*shlex.split(options.launcher), "-n", ranks] if ranks > 1 else []
    words = [*launcher, sys.executable, "-c", RANK, folder, source, "--layout", layout, *flags]
    words += ["--backend", options.backend, "--seed", options.seed, "--islands", max(RANKS)]
    words += ["--generations", GENERATIONS]
    job = subprocess.Popen(
        list(map(str, words)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    job.said = ""
    for line in job.stdout:
        job.said += line
        if line.startswith("read:"):
            break
    return job


def finish(job):
    try:
        job.said += job.communicate(timeout=TIME_LIMIT)[0]
    except subprocess.TimeoutExpired:
        job.terminate()
        sys.exit(f"a job hung:\n{job.said}")
    return job.returncode


def kept_in(folder):
    """A checkpoint after every generation, so that many kills land in a write."""
    return "--checkpoint", folder / "state.h5", "--checkpoint-interval", 0


def same_labels(path, expected):
    found = ECSAGO.load(path)
    return all(
        np.array_equal(getattr(found, name), getattr(expected, name))
        for name in ("labels_", "membership_")
    )


def moment(folder):
    """Where the kill landed, by what it left behind."""
    if (folder / "killed.h5").exists():
        return "after the result"
    if list(folder.glob(".killed.h5.*.part")):
        return "writing the result"
    if list(folder.glob(".state.h5.*.part")):
        return "writing a checkpoint"
    if not (folder / "state.h5").exists():
        return "before the first checkpoint"
    searching = read_checkpoint(folder / "state.h5").state.generation < GENERATIONS
    return "in the search" if searching else "after the search"


def unbroken(options, source, folder, layout, ranks):
    """The result, and the seconds within which to kill such a job."""
    job = start(options, source, folder, layout, ranks, "-o", folder / "r.h5", *kept_in(folder))
    began = time.perf_counter()
    if finish(job):
        sys.exit(f"an unbroken job failed:\n{job.said}")
    return ECSAGO.load(folder / "r.h5"), time.perf_counter() - began


def trial(options, source, folder, layout, ranks, expected, seconds, rng):
    """Where the kill landed and whether all came right, or None if the job ended before it."""
    killed, resumed = folder / "killed.h5", folder / "resumed.h5"
    job = start(options, source, folder, layout, ranks, "-o", killed, *kept_in(folder))
    processes = sorted(int(path.stem) for path in folder.glob("*.pid"))
    victims = processes if rng.random() < 0.5 else [int(rng.choice(processes))]
    with suppress(subprocess.TimeoutExpired):
        job.wait(rng.uniform(0, seconds))
    for process in victims if job.poll() is None else ():
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)
    if finish(job) == 0:
        return None
    landed = moment(folder)
    ranks = ranks if layout == "sharded" else int(rng.choice(RANKS))
    job = start(options, source, folder, layout, ranks, "-o", resumed, *kept_in(folder), "--resume")
    right = finish(job) == 0 and same_labels(resumed, expected)
    if not right:
        print(job.said, file=sys.stderr)
    return landed, right and (not killed.exists() or same_labels(killed, expected))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--launcher", default="mpirun")
    options = parser.parse_args()
    rng, cases = np.random.default_rng(options.seed), list(product(LAYOUTS, RANKS))
    kills, exact = Counter(), Counter()
    with tempfile.TemporaryDirectory() as top:
        source = Path(top, "rows.npy")
        np.save(source, planted(options.rows, 4, 12, 0.2, 10, 5, seed=options.seed)[0])

        def fresh():
            return options, source, Path(tempfile.mkdtemp(dir=top))

        unbroken(*fresh(), *cases[0])  # compiles the kernels
        references = {case: unbroken(*fresh(), *case) for case in cases}
        for number, case in zip(range(options.kills), cycle(cases)):
            while not (outcome := trial(*fresh(), *case, *references[case], rng)):
                pass
            landed, right = outcome
            kills[landed] += 1
            exact[landed] += right
            print(number + 1, *case, landed, "exact" if right else "WRONG", file=sys.stderr)
    row("Killed", "Jobs", "Resumed exactly")
    row(*["---"] * 3)
    for landed, count in kills.most_common():
        row(landed, count, exact[landed])
    sys.exit(kills != exact)


if __name__ == "__main__":
    main()
