"""Rare clusters among many rows: scores and times, the smallest found, and what evolution adds."""

import argparse
import logging
import os
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np
from sklearn.neighbors import NearestNeighbors

from ecsago_islands import ECSAGO
from ecsago_islands.graph import anchors, routing
from ecsago_islands.graph.capacity import Capacity
from ecsago_islands.presets.auto import Auto
from ecsago_islands.sizing import GRAPH_ROWS
from ecsago_islands.tree import growing

from .data import ari, class_f1, labelled_sets, long_tail, rare_cells
from .speed.timing import row, timed

FOUND = 0.8  # the F1 of a population that counts as found
SIZES = 10, 20, 40, 80, 160, 320, 640, 1280


def clinc(options):
    return next(s[1:] for s in labelled_sets(options.folder, "embeddings") if s[0] == "clinc")


def tails(options):
    for rows in options.rows:
        families = 20 if rows >= 10_000_000 else 4
        yield f"{rows:,}", partial(long_tail, *clinc(options), rows, families)


def fitted(X, seed, options, **settings):
    return timed(lambda: ECSAGO(random_state=seed, backend=options.backend, **settings).fit(X))


def scores(y, fit):
    """ARI, F1 and rare."""
    in_tree = class_f1(y, fit.leaves_, fit.tree_["parent"])
    rare = in_tree[: max(1, len(in_tree) // 4)]
    return ari(y, fit.labels_), class_f1(y, fit.labels_).mean(), rare.mean()


def anchor_count(fit):
    return int(fit._result.model.anchors.voters.anchors.starts[1])


def warm_up(options):
    """Compiles the kernels for both widths, those that only many rows use among them."""
    with patch.object(routing, "LEAST_GPU_PAIRS", 0):
        fitted(rare_cells(50_000, 100, 0)[0], 0, options)
        if options.backend == "cuda":
            fitted(long_tail(*clinc(options), 300_000, 4, 0)[0], 0, options)


def fits(options):
    """On CUDA, also the seconds, ARI and F1 of k-means, told the count."""
    row("Rows", "Seed", "Seconds", "Anchors in a set", "Clusters", "ARI", "F1", "Rare", "k-means")
    for name, make in tails(options):
        for seed in range(options.seeds):
            X, y = make(seed)
            seconds, fit = fitted(X, seed, options)
            figures = [f"{score:.3f}" for score in scores(y, fit)]
            if options.backend == "cuda" and not seed:
                from .speed.kmeans import gpu_kmeans

                gpu_kmeans(X[:10_000], 10, 1)  # compiles its kernels
                theirs, labels = timed(partial(gpu_kmeans, X, int(y.max()) + 1, os.cpu_count()))
                figures.append(
                    f"{theirs:.1f}, {ari(y, labels):.3f}, {class_f1(y, labels).mean():.3f}"
                )
            row(name, seed, f"{seconds:.1f}", anchor_count(fit), fit.n_clusters_, *figures)
            del X, fit


def cells(options):
    row("Rows", "Population", "Seed", "Seconds", "Clusters", "Its F1")
    for (rows, size), seed in product(options.cells or [(1_000_000, 100)], range(options.seeds)):
        X, y = rare_cells(rows, size, seed)
        seconds, fit = fitted(X, seed, options)
        f1 = class_f1(y, fit.labels_)[0]
        row(f"{rows:,}", size, seed, f"{seconds:.1f}", fit.n_clusters_, f"{f1:.2f}")


def thinned(options):
    """Real cytometry, in which one gate at a time keeps only 75 cells: means over the seeds."""
    X, y = next(s[1:] for s in labelled_sets(options.folder, "tails") if s[0] == "himc_pbmc")
    row("Gate", "Share of its 10 nearest neighbours in it", "Its F1", "In the tree")
    for gate in options.gates:
        figures = []
        for seed in range(options.seeds):
            dropped = np.random.default_rng(seed).permutation(np.flatnonzero(y == gate))[75:]
            rows, other = np.delete(X, dropped, 0), np.delete(y, dropped) != gate
            nearest = NearestNeighbors(n_neighbors=11).fit(rows).kneighbors(rows[~other])[1]
            fit, classes = fitted(rows, seed, options)[1], other.astype(int)
            in_tree = class_f1(classes, fit.leaves_, fit.tree_["parent"])[0]
            purity = 1 - other[nearest[:, 1:]].mean()
            figures.append([purity, class_f1(classes, fit.labels_)[0], in_tree])
        row(gate, *np.mean(figures, axis=0).round(2))


def smallest(options):
    """The least of SIZES that is found with every seed."""
    row("Rows", "Smallest population", "Its least F1", "Seconds")
    for rows in options.rows:
        for size in SIZES:
            f1 = []
            for seed in range(options.seeds):
                X, y = rare_cells(rows, size, seed)
                seconds, fit = fitted(X, seed, options)
                f1.append(class_f1(y, fit.labels_)[0])
                if f1[-1] < FOUND:
                    break
            else:
                row(f"{rows:,}", size, f"{min(f1):.2f}", f"{seconds:.1f}")
                break


@contextmanager
def drawn_anchors(count, evenly):
    """No search for niches, and `count` anchors in a set, of which a share is drawn `evenly`."""
    with (
        patch.object(Auto, "scan", lambda *_: None),
        patch.object(growing, "capacity_for", lambda _, shape, __: Capacity(count, shape[0])),
        patch.object(Capacity, "grown", lambda *_: None),
        patch.object(anchors, "EVENLY_DRAWN", evenly),
    ):
        yield


def placements(X, seed, options):
    """Seconds and fit, by how the anchors are placed. None if the run searches for no niches."""
    runs = {"Evolved": fitted(X, seed, options)}
    if runs["Evolved"][1].route_ != "graph" or len(X) <= GRAPH_ROWS:
        return None
    for title, migrants in ("With migration", None), ("Isolated", 0):
        runs[title] = fitted(X, seed, options, islands=options.islands, migrants=migrants)
    for title, evenly in ("By distance", anchors.EVENLY_DRAWN), ("Evenly", 1):
        with drawn_anchors(anchor_count(runs["Evolved"][1]), evenly):
            runs[title] = fitted(X, seed, options)
    return runs


def evolution(options):
    row("Rows", "Placed", "Anchors in a set", "Seconds", "ARI", "F1", "Rare")
    sets = [(name, *make(0)) for name, make in tails(options)]
    for name, X, y in [*sets, *labelled_sets(options.folder, "tails")]:
        found = defaultdict(list)
        for seed in range(options.seeds):
            for title, (seconds, fit) in (placements(X, seed, options) or {}).items():
                found[title].append([anchor_count(fit), seconds, *scores(y, fit)])
        for title, figures in found.items():
            row(name, title, *np.mean(figures, axis=0).round(3))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fits, cells, thinned, smallest, evolution)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds the groups embeddings and tails")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rows", type=int, nargs="+", default=(300_000, 2_000_000))
    parser.add_argument("--cells", type=int, nargs=2, action="append", metavar=("ROWS", "RARE"))
    parser.add_argument("--gates", type=int, nargs="+", default=(27, 16, 18, 8, 12, 2, 21))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--islands", type=int, default=16, help="with and without migration")
    parser.add_argument("--backend", default="auto")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    warm_up(options)
    for name in options.parts:
        parts[name](options)
