"""How well the outlier score tells rows of classes that were never fitted from new known ones."""

import argparse

import numpy as np
from sklearn.metrics import roc_auc_score

from ecsago_islands import ECSAGO

from .data import labelled_sets
from .speed.timing import row


def measure(X, y, seed, backend):
    """Every tenth class is held out, and a fifth of the rows of the others."""
    unseen, new = (y >= 0) & (y % 10 == 0), np.random.default_rng(seed).random(len(y)) < 0.2
    fit = ECSAGO(random_state=seed, backend=backend).fit(X[~unseen & ~new])
    judged = unseen | (new & (y >= 0))
    more_noise = np.mean(fit.predict(X[new & ~unseen]) == -1) - np.mean(fit.labels_ == -1)
    return roc_auc_score(unseen[judged], -fit.score_samples(X[judged])), more_noise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="one subfolder per group, of .npz files that hold X and y")
    parser.add_argument("--group", default="embeddings")
    parser.add_argument("--sets", nargs="+", default=["stackoverflow", "clinc", "news20"])
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    row("Set", "AUC", "More noise in new rows of known classes")
    for name, X, y in labelled_sets(options.folder, options.group):
        if name in options.sets:
            runs = [measure(X, y, seed, options.backend) for seed in range(options.seeds)]
            auc, more_noise = np.mean(runs, axis=0)
            row(name, f"{auc:.3f}", f"{more_noise:.2%}")


if __name__ == "__main__":
    main()
