"""One job of 8 islands and 20 generations, on one-thread CPU ranks: median seconds"""

import shlex

import numpy as np

from ..data import planted
from .cpu_fits import RECIPE, ROWS
from .timing import row, run_command, stage_seconds

FLAGS = "--backend", "cpu", "--islands", 8, "--threads", 1, "--generations", 20


def measure(bench):
    if bench.device.threads < 8:
        print("Left out: it needs 8 cores")
        return
    source = bench.folder / "rows.npy"
    np.save(source, planted(ROWS, *RECIPE)[0])

    def once(ranks):
        launcher = *shlex.split(bench.options.launcher), "-n", str(ranks)
        seconds, result = run_command(source, *FLAGS, launcher=launcher)
        evolving = stage_seconds(result)["evolve"]
        print(f"On {ranks}: {evolving:.2f} s of {seconds:.2f}", flush=True)
        return evolving, seconds

    once(8)
    one, eight = np.median([(once(1), once(8)) for _ in range(3)], axis=0)
    row("", "Evolution", "Whole command")
    for name, figures in (("1 rank", one), ("8 ranks", eight), ("Ratio", one / eight)):
        row(name, *np.round(figures, 2))
