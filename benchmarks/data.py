"""Labelled rows for the benchmarks and the quality tests."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from ecsago_islands.tree.nodes import summed

BLOCK_ROWS, BLOCK_VALUES = 500_000, 1 << 22
REAL_GROUPS = ("embeddings", "cells", "images", "real")
GROUPS = ("blobs", "noisy", "shapes", *REAL_GROUPS, "tails")
# The arguments of `planted` for the group "noisy". Each set's seed is its place here.
NOISY = (
    (2308, 2, 5, 0.25, 10, 3),
    (20_000, 2, 20, 0.4, 10, 10),
    (20_000, 8, 20, 0.3, 10, 30),
    (20_000, 32, 30, 0.2, 10, 30),
    (20_000, 128, 20, 0.1, 12, 10),
    (18_000, 256, 20, 0.0, 14, 3),
)


def planted(rows, columns, clusters, noise, gap, skew, seed):
    """Round Gaussians in uniform noise, shuffled, and their labels with -1 for the noise.

    Centres are at least `gap` apart, deviations run from 0.6 to 1.4, and the largest cluster is
    `skew` times the smallest.
    """
    rng = np.random.default_rng(seed)
    return draw_rows(lay_out(columns, clusters, gap, skew, rng), rows, noise, rng)


def lay_out(columns, clusters, gap, skew, rng):
    """The centres, deviations and shares of `planted`."""
    side = gap * clusters ** (1 / columns) * (2 if columns < 4 else min(1, np.sqrt(8 / columns)))
    centers = np.empty((0, columns))
    while len(centers) < clusters:
        candidates = side * rng.random((200, columns))
        room = np.square(candidates[:, None] - centers).sum(axis=2).min(axis=1, initial=np.inf)
        fitting = candidates[room >= gap**2]
        centers = np.vstack([centers, fitting[:1]])
        side *= 1 if len(fitting) else 1.05
    deviations, weights = rng.uniform(0.6, 1.4, (clusters, 1)), np.geomspace(1, skew, clusters)
    return np.float32(centers), np.float32(deviations), weights / weights.sum()


def draw_rows(layout, rows, noise, rng, box=None):
    """The noise fills `box`, or else the box of the clusters' rows."""
    centers, deviations, shares = layout
    y = rng.choice(len(centers), rows, p=shares)
    X = rng.standard_normal((rows, centers.shape[1]), np.float32)
    X *= deviations[y]
    X += centers[y]
    noise = np.flatnonzero(rng.random(rows) < noise)
    low, high = box or (X.min(axis=0), X.max(axis=0))
    X[noise], y[noise] = rng.uniform(low, high, (len(noise), X.shape[1])), -1
    return X, y


def many(rows, columns, clusters, seed):
    """Unit Gaussians of like size around normal centres, far apart in any number of columns."""
    rng = np.random.default_rng(seed)
    centers = np.float32(max(1, 100 / columns) * rng.normal(size=(clusters, columns)))
    y, X = rng.integers(clusters, size=rows), np.empty((rows, columns), np.float32)
    step = max(1, BLOCK_VALUES // columns)

    def fill(start):
        block = X[start : start + step]
        np.random.default_rng([seed, start]).standard_normal(dtype=np.float32, out=block)
        block += centers[y[start : start + step]]

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, range(0, rows, step)))
    return X, y


def topics(rows, columns, clusters, spread, seed):
    """Clusters that are not round: each varies along 8 of 64 directions that all of them share."""
    rng = np.random.default_rng(seed)
    centers = rng.standard_normal((clusters, 64), np.float32)
    axes = rng.standard_normal((clusters, 8, 64), np.float32) * np.float32(spread / 8**0.5)
    y = rng.integers(clusters, size=rows)
    X = centers[y] + np.einsum("ij,ijk->ik", rng.standard_normal((rows, 8), np.float32), axes[y])
    return normalize(X @ rng.standard_normal((64, columns), np.float32)), y


def write_planted(path, rows, columns, threads):
    """An .npy file of 100 clusters in 10% noise, block by block. Returns the last one's labels."""
    rng = np.random.default_rng(0)
    layout = lay_out(columns, 100, 10, 30, rng)
    trial = draw_rows(layout, BLOCK_ROWS, 0, rng)[0]
    box = trial.min(axis=0), trial.max(axis=0)
    header = np.lib.format.open_memmap(path, "w+", np.float32, (rows, columns)).offset

    def write(start):
        size = min(BLOCK_ROWS, rows - start)
        X, y = draw_rows(layout, size, 0.1, np.random.default_rng([1, start]), box)
        with path.open("rb+") as file:
            file.seek(header + 4 * columns * start)
            file.write(X.data)
        return y.astype(np.int8)

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(write, range(0, rows, BLOCK_ROWS)))[-1]


def labelled_sets(folder, group):
    """The name, rows and labels of each .npz file in a subfolder. "noisy" is generated.

    Rows that are stored as int8 are embeddings, and come back at unit length. "tails" ends with
    all of the group "embeddings" as one set.
    """
    if group == "noisy":
        for seed, shape in enumerate(NOISY):
            yield f"planted {shape[0]}x{shape[1]}", *planted(*shape, seed)
    for path in sorted(Path(folder, group).glob("*.npz")):
        with np.load(path) as arrays:
            X, y = arrays["X"], arrays["y"]
        lengths = np.linalg.norm(X, axis=1, keepdims=True) if X.dtype == np.int8 else 1
        yield path.stem, np.float32(X) / np.float32(lengths), y
    if group == "tails":
        yield "all embeddings", *_as_one(list(labelled_sets(folder, "embeddings")))


def _as_one(sets):
    """Shuffled, and with each set's classes numbered after the last one's."""
    offsets = np.cumsum([0, *(int(y.max()) + 1 for *_, y in sets)])
    y = np.concatenate([np.where(y < 0, -2, y + offsets[i]) for i, (*_, y) in enumerate(sets)])
    order = np.random.default_rng(0).permutation(len(y))
    return np.concatenate([X for _, X, _ in sets])[order], y[order]


def ari(y, labels):
    """Rows of class -2 have none, and are not scored."""
    return adjusted_rand_score(y[y != -2], labels[y != -2])


def class_f1(y, labels, parent=None):
    """For each class of 10 rows or more, from the smallest: its best F1 with any cluster or, if the
    labels are a tree's leaves, with any node.
    """
    count, found = labels.max() + 1 if parent is None else len(parent), labels >= 0
    found &= y != -2
    ones, sizes = np.ones(found.sum()), np.bincount(y[y >= 0])
    table = csr_array((ones, (y[found] + 1, labels[found])), (y.max() + 2, count))  # noise first
    within = (lambda rows: rows) if parent is None else partial(summed, parent)
    totals = within(table.sum(axis=0))
    return np.array(
        [
            (2 * within(table[[own + 1]].toarray()[0]) / (totals + sizes[own])).max()
            for own in np.argsort(sizes, kind="stable")[(sizes < 10).sum() :]
        ]
    )


def grown(X, y, rows, seed):
    """Unit-length rows from one Gaussian for each class of X, with its mean and covariance."""
    rng = np.random.default_rng(seed)
    classes, points = rng.choice(y[y >= 0], rows), np.empty((rows, X.shape[1]), np.float32)
    for label in np.unique(classes):
        members, wanted = X[y == label], classes == label
        deviations = (members - members.mean(axis=0)) / np.float32(np.sqrt(len(members)))
        draws = rng.standard_normal((wanted.sum(), len(members)), np.float32)
        points[wanted] = members.mean(axis=0) + draws @ deviations
    return normalize(points, copy=False), classes


def long_tail(X, y, rows, families, seed):
    """As `grown`, for some `families` of the classes of X, each with its columns turned another
    way. The largest class has 300 times the rows of the smallest.
    """
    rng, count = np.random.default_rng(seed), y.max() + 1
    weights = rng.permutation(300 ** np.linspace(0, 1, families * count))
    classes = rng.choice(len(weights), rows, p=weights / weights.sum())
    turns = [
        (rng.permutation(X.shape[1]), rng.choice([-1, 1], X.shape[1])) for _ in range(families)
    ]
    points = np.empty((rows, X.shape[1]), np.float32)
    places = np.split(np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes))[:-1])

    def draw(label, own):
        order, signs = turns[label // count]
        members = np.float32(signs * X[y == label % count][:, order])
        mean = members.mean(axis=0)
        draws = own.standard_normal((len(places[label]), len(members)), np.float32)
        block = mean + draws @ ((members - mean) / np.float32(np.sqrt(len(members))))
        points[places[label]] = block / np.linalg.norm(block, axis=1, keepdims=True)

    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(draw, range(len(places)), rng.spawn(len(places))))
    return points, classes


def rare_cells(rows, rare, seed):
    """Six long populations in 14 markers, and a seventh of `rare` rows. That is like the first, but
    6 deviations brighter in two markers.
    """
    rng = np.random.default_rng(seed)
    y = rng.choice(6, rows, p=np.array([40, 25, 15, 10, 6, 4]) / 100)
    bright, lengths = rng.random((6, 14)) < 0.4, rng.normal(0, 0.45, (6, 3, 14))
    bright[0, :2], lengths[..., :2] = False, 0
    X, y[rng.choice(rows, rare, replace=False)] = np.empty((rows, 14), np.float32), 6

    def draw(start, own):
        block, classes = X[start : start + BLOCK_ROWS], y[start : start + BLOCK_ROWS]
        block[:] = 0.4 * own.standard_normal(block.shape, np.float32) + 3.5 * bright[classes % 6]
        for label, axes in enumerate(lengths):
            inside = classes % 6 == label
            block[inside] += own.normal(size=(np.count_nonzero(inside), 3)) @ axes
        block[classes == 6, :2] += 2.5

    starts = range(0, rows, BLOCK_ROWS)
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(draw, starts, rng.spawn(len(starts))))
    return X, y


def clusters_found(truth, labels):
    """How many true clusters have a match with an F1 score of 0.8 or more."""
    width = labels.max() + 2
    both = np.bincount((truth + 1) * width + labels + 1, minlength=(truth.max() + 2) * width)
    both = both.reshape(-1, width)
    f1 = 2 * both / np.maximum(both.sum(axis=0) + both.sum(axis=1, keepdims=True), 1)
    return int(np.count_nonzero(f1[1:, 1:].max(axis=1) >= 0.8))


def nested(groups, each, columns, rows, seed):
    """Far-apart groups of `each` unit Gaussians. Returns the rows, their groups and clusters."""
    rng = np.random.default_rng(seed)
    homes = lay_out(columns, groups, 100, 1, rng)[0]
    centers = np.vstack([home + lay_out(columns, each, 10, 1, rng)[0] for home in homes])
    y = rng.integers(len(centers), size=rows)
    return centers[y] + rng.standard_normal((rows, columns), np.float32), y // each, y
