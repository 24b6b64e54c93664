"""The mean adjusted Rand index of each layout on the noisy group, through the command."""

import argparse
import shlex
import tempfile
from pathlib import Path

import h5py
import numpy as np
from sklearn.metrics import adjusted_rand_score

from .data import labelled_sets
from .speed.timing import row, run_command

CASES = (("replicated", False), ("sharded", False), ("sharded", True))


def score(X, y, layout, by_class, launcher):
    order = np.argsort(y, kind="stable") if by_class else np.arange(len(y))
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "rows.npy"
        np.save(source, X[order])
        with h5py.File(run_command(source, "--layout", layout, launcher=launcher)[1]) as file:
            return adjusted_rand_score(y[order], file["labels"][()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launcher", default="mpirun -n 4")
    launcher = shlex.split(parser.parse_args().launcher)
    row("Set", "Replicated", "Sharded", "Sharded, sorted by class")
    scores = []
    for name, X, y in labelled_sets(".", "noisy"):
        scores.append([score(X, y, *case, launcher) for case in CASES])
        row(name, *np.round(scores[-1], 3))
    row("Mean", *np.round(np.mean(scores, axis=0), 3))


if __name__ == "__main__":
    main()
