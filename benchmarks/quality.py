"""Mean adjusted Rand index by group of sets, beside other clusterers. Noise counts as a class."""

import argparse
import warnings

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from ecsago_islands import ECSAGO

from .data import GROUPS, labelled_sets

MIXTURE_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60)


def ours(**settings):
    return lambda X, count, seed: ECSAGO(random_state=seed, **settings).fit_predict(X)


def hdbscan(X, count, seed):
    return HDBSCAN(min_cluster_size=max(5, len(X) // 200), copy=True).fit_predict(X)


def mixture_by_bic(X, count, seed):
    X, shape = np.float64(X), "full" if X.shape[1] <= 16 else "diag"
    sizes = [size for size in MIXTURE_SIZES if size <= len(X) // 10]
    fits = (
        GaussianMixture(size, covariance_type=shape, random_state=seed).fit(X) for size in sizes
    )
    return min(fits, key=lambda fit: fit.bic(X)).predict(X)


def kmeans_told_the_count(X, count, seed):
    return KMeans(count, n_init=3, random_state=seed).fit_predict(X)


METHODS = {
    "cpu": ours(backend="cpu"),
    "cuda": ours(backend="cuda"),
    "steady-state": ours(scheme="steady-state"),
    "thesis": ours(preset="thesis"),
    "hdbscan": hdbscan,
    "gmm": mixture_by_bic,
    "kmeans": kmeans_told_the_count,
}


def group_score(method, sets, seeds, verbose):
    scores = []
    for name, X, y in sets:
        count = len(set(y.tolist()) - {-1})
        runs = [method(X, count, seed) for seed in range(seeds)]
        scores.append(np.mean([adjusted_rand_score(y, labels) for labels in runs]))
        if verbose:
            found = [int(labels.max()) + 1 for labels in runs]
            print(f"    {name}: {scores[-1]:.3f}, {found} clusters of {count}", flush=True)
    return f"{np.mean(scores):.3f}" if scores else "no sets"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="one subfolder per group, of .npz files that hold X and y")
    parser.add_argument("--groups", nargs="+", default=GROUPS)
    parser.add_argument(
        "--methods", nargs="+", choices=METHODS, default=[m for m in METHODS if m != "cuda"]
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--verbose", action="store_true", help="print each set")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    print("| Method |", " | ".join(options.groups), "|")
    for name in options.methods:
        seeds = 1 if name == "hdbscan" else options.seeds  # it draws no random numbers
        scores = [
            group_score(METHODS[name], labelled_sets(options.folder, group), seeds, options.verbose)
            for group in options.groups
        ]
        print(f"| {name} |", " | ".join(scores), "|", flush=True)


if __name__ == "__main__":
    main()
