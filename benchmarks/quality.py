"""Mean adjusted Rand index by group of sets, beside other clusterers. Noise counts as a class."""

import argparse
import logging
import multiprocessing
import time
import warnings
from itertools import combinations

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_rand_score

from ecsago_islands import ECSAGO
from ecsago_islands.tree.start import UNSTABLE

from .data import GROUPS, ari, class_f1, labelled_sets
from .peers import PEERS
from .speed.timing import row

OURS = {
    "cpu": {"backend": "cpu"},
    "cuda": {"backend": "cuda"},
    "steady-state": {"scheme": "steady-state"},
    "thesis": {"preset": "thesis"},
}


def score_ours(X, y, seeds, settings):
    """Means over the seeds. "marked" is the best of the marked levels, "tree" the F1 of each
    class with any node, and "rare" that of the smallest quarter of the classes.
    """
    start = time.perf_counter()
    fits = [ECSAGO(random_state=seed, **settings).fit(X) for seed in range(seeds)]
    seconds = (time.perf_counter() - start) / seeds
    marked = [
        max(ari(y, fit.predict(X, n_clusters=k)) for k in fit.distinct_levels_) for fit in fits
    ]
    in_tree = [class_f1(y, fit.leaves_, fit.tree_["parent"]) for fit in fits]
    pairs = [adjusted_rand_score(a.labels_, b.labels_) for a, b in combinations(fits, 2)]
    stable = [
        fit.stability_[fit.labels_[fit.labels_ >= 0]].mean()
        for fit in fits
        if hasattr(fit, "stability_")
    ]
    return {
        "own": np.mean([ari(y, fit.labels_) for fit in fits]),
        "marked": np.mean(marked),
        "F1": np.mean([class_f1(y, fit.labels_).mean() for fit in fits]),
        "tree": np.mean([each.mean() for each in in_tree]),
        "rare": np.mean([each[: max(1, len(each) // 4)].mean() for each in in_tree]),
        "clusters": [fit.n_clusters_ for fit in fits],
        "seeds agree": np.mean(pairs or np.nan),
        "stability": np.mean(stable or np.nan),
        "seconds": seconds,
    }


def score(method, X, y, seeds, threads):
    """`method` is a peer's name, or our settings."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    if isinstance(method, dict):
        return score_ours(X, y, seeds, {"threads": threads, **method})
    count = len(set(y[y >= 0].tolist()))
    return {"own": np.mean([ari(y, PEERS[method](X, count, seed)) for seed in range(seeds)])}


def arguments(description, groups):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", help="one subfolder per group, of .npz files that hold X and y")
    parser.add_argument("--groups", nargs="+", default=groups)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="sets at a time, a thread each")
    parser.add_argument("--verbose", action="store_true", help="print each set")
    return parser


def compare(methods, options):
    """Print a row of means for each of the named methods. Returns each one's scores by set."""
    sets = [(g, *one) for g in options.groups for one in labelled_sets(options.folder, g)]
    sets.sort(key=lambda one: -one[2].size)
    found, threads = {}, 1 if options.jobs > 1 else None
    row("Method", *options.groups)
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        for name, method in methods.items():
            tasks = [(method, X, y, options.seeds, threads) for _, _, X, y in sets]
            found[name] = scores = pool.starmap(score, tasks, chunksize=1)
            groups = np.array([group for group, *_ in sets])
            for kind in ("own", "marked", "F1", "tree", "rare"):
                label = name if kind == "own" else f"{name}, {kind}"
                if kind in scores[0]:
                    values = np.array([one[kind] for one in scores])
                    row(label, *(f"{values[groups == g].mean():.3f}" for g in options.groups))
            for (group, title, *_), one in sorted(
                zip(sets, scores, strict=True), key=lambda s: s[0][:2]
            ):
                if options.verbose:
                    print(
                        f"    {group}/{title}:", *(f"{k} {np.round(v, 2)}" for k, v in one.items())
                    )
    return found


def report_stability(name, scores):
    stability, agreement = np.array([(s["stability"], s["seeds agree"]) for s in scores]).T
    print(f"{name}: stability and agreement between seeds over {len(scores)} sets")
    print(f"Rank correlation {spearmanr(stability, agreement).statistic:.2f}")
    row("Stability", "Sets", "Mean agreement")
    for low, high in (
        (0, UNSTABLE),
        (UNSTABLE, 0.9),
        (0.9, 0.97),
        (0.97, 1.01),
    ):
        within = agreement[(low <= stability) & (stability < high)]
        row(f"{low} to {min(high, 1)}", len(within), f"{within.mean():.2f}" if len(within) else "")


def main():
    parser = arguments(__doc__, GROUPS)
    parser.add_argument("--methods", nargs="+", choices=[*OURS, *PEERS], default=["cpu", "kmeans"])
    options = parser.parse_args()
    found = compare({name: OURS.get(name, name) for name in options.methods}, options)
    for name in ("cpu", "cuda"):
        if name in found and options.seeds > 1:
            report_stability(name, found[name])


if __name__ == "__main__":
    main()
