"""The level nearest the true count, and what NSGA-II adds to plain community detection."""

import argparse
from unittest import mock

import numpy as np

from ecsago_islands import ECSAGO
from ecsago_islands.linking import graph_linking
from ecsago_islands.linking.communities import cut_and_concentration
from ecsago_islands.linking.front.improvement import improved_levels

from .data import GROUPS, ari, labelled_sets
from .speed.timing import row


def compare(X, y, seed, backend):
    """The ARI without the search and with it, and the modularity that it adds at each level."""
    gains = []

    def watched(graph, levels, resolutions, *more):
        better = improved_levels(graph, levels, resolutions, *more)
        for count, level in levels.items():
            old, new = (
                cut_and_concentration(graph.edges, g) for g in (level, better.get(count, level))
            )
            gains.append((old - new) @ [1, resolutions[count]])
        return better

    def nearest_level(front):
        fit = ECSAGO(front=front, backend=backend, random_state=seed).fit(X)
        level = fit.levels_[np.abs(fit.levels_ - len(set(y[y >= 0].tolist()))).argmin()]
        return ari(y, fit.predict(X, n_clusters=level))

    with mock.patch.object(graph_linking, "improved_levels", watched):
        return nearest_level(False), nearest_level(True), gains


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="one subfolder per group, of .npz files that hold X and y")
    parser.add_argument("--groups", nargs="+", default=GROUPS)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    row("Group", "ARI, plain", "ARI, searched", "Levels improved", "Most modularity gained")
    for group in options.groups:
        sets, seeds = labelled_sets(options.folder, group), range(options.seeds)
        runs = [compare(X, y, seed, options.backend) for _, X, y in sets for seed in seeds]
        plain, searched = np.mean([run[:2] for run in runs], axis=0)
        gains = np.concatenate([run[2] for run in runs])
        row(
            group,
            f"{plain:.3f}",
            f"{searched:.3f}",
            f"{np.mean(gains > 0):.0%}",
            f"{gains.max():.4f}",
        )


if __name__ == "__main__":
    main()
