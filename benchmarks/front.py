"""The front at the level nearest the true count, and what NSGA-II adds to greedy merging."""

import argparse
from dataclasses import replace

import numpy as np
from sklearn.metrics import adjusted_rand_score

from ecsago_islands import ECSAGO
from ecsago_islands.linking.front.groupings import greedy_merging, scored
from ecsago_islands.linking.front.levels import make_front
from ecsago_islands.linking.front.parts import make_parts
from ecsago_islands.predict import Predictor
from ecsago_islands.preprocess.table import Table
from ecsago_islands.tuning import min_cluster_size

from .data import GROUPS, labelled_sets, nested

COARSE = range(2, 31)  # the levels that the misfit is compared at


def compare(X, y, seed, backend):
    """The ARI of the greedy front and of the searched one, and the misfit saved."""
    fit = ECSAGO(front=True, backend=backend, random_state=seed).fit(X)
    result, count = fit._result, len(set(y.tolist()) - {-1})
    owned = result.front.rows
    parts, part = make_parts(result.model, owned, min_cluster_size(len(X), result.config))
    greedy = greedy_merging(parts)

    def ari(front):
        level = front.clusters[np.abs(front.clusters - count).argmin()]
        label = Predictor(replace(result, front=front).at_level(level))
        return adjusted_rand_score(y, label(Table(X, "X")).labels)

    before = scored(greedy, parts).objectives[result.front.clusters - 1, 1]
    coarse = np.isin(result.front.clusters, COARSE)
    saved = np.mean(1 - (result.front.misfit / before)[coarse]) if coarse.any() else 0
    return ari(make_front(greedy, parts, part, owned)), ari(result.front), saved


def two_levels(columns, seed, backend):
    X, groups, clusters = nested(3, 4, columns, 6000, seed)
    fit = ECSAGO(front=True, backend=backend, random_state=seed).fit(X)
    truths = {3: groups, 12: clusters}
    scores = [adjusted_rand_score(y, fit.predict(X, n_clusters=k)) for k, y in truths.items()]
    return min(scores), set(truths) <= set(fit.distinct_levels_)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="one subfolder per group, of .npz files that hold X and y")
    parser.add_argument("--groups", nargs="+", default=GROUPS)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    seeds, backend = range(options.seeds), options.backend

    scores, marked = np.transpose([two_levels(c, s, backend) for c in (2, 8, 64) for s in seeds])
    print(f"3 groups of 4: least ARI {scores.min():.3f}, both marked in {marked.mean():.0%}")
    print("| Group | ARI, greedy | ARI, searched | Misfit saved: mean, most |")
    for group in options.groups:
        sets = labelled_sets(options.folder, group)
        runs = np.array([compare(X, y, seed, backend) for _, X, y in sets for seed in seeds])
        (greedy, searched, saved), most = runs.mean(axis=0), runs[:, 2].max()
        print(f"| {group} | {greedy:.3f} | {searched:.3f} | {saved:.1%}, {most:.1%} |", flush=True)


if __name__ == "__main__":
    main()
