"""What NSGA-II's search over cuts adds to the level nearest the true count."""

import argparse

import numpy as np

from ecsago_islands import ECSAGO

from .data import GROUPS, ari, labelled_sets
from .speed.timing import row


def compare(X, y, seed, backend):
    """The ARI without the search and with it, and whether it changed the order of the levels."""
    fits = [ECSAGO(front=on, backend=backend, random_state=seed).fit(X) for on in (False, True)]
    count = min(len(set(y[y >= 0].tolist())), fits[0].levels_[-1])
    changed = not np.array_equal(*(fit.tree_["parent"] for fit in fits))
    return *(ari(y, fit.predict(X, n_clusters=count)) for fit in fits), changed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="one subfolder per group, of .npz files that hold X and y")
    parser.add_argument("--groups", nargs="+", default=GROUPS)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    row("Group", "ARI, plain", "ARI, searched", "Trees reordered")
    for group in options.groups:
        sets, seeds = labelled_sets(options.folder, group), range(options.seeds)
        runs = [compare(X, y, seed, options.backend) for _, X, y in sets for seed in seeds]
        plain, searched, changed = np.mean(runs, axis=0)
        row(group, f"{plain:.3f}", f"{searched:.3f}", f"{changed:.0%}")


if __name__ == "__main__":
    main()
