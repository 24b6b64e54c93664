"""The baseline for whole fits: k-means on tensor cores, told the number of clusters."""

import math
from functools import cache
from pathlib import Path

import cupy
import numpy as np

from ecsago_islands.backends.cuda.loading import load_rows
from ecsago_islands.backends.cuda.source import OPTIONS, source_of
from ecsago_islands.backends.cuda.tiles import TILE, empty_halves, rounding_threads

ITERATIONS = 20
SAMPLE_PER_CENTER, LEAST_SAMPLE = 16, 10_000
SEEDING_ROUNDS, TRIALS = 64, 4  # candidates for each centre that is chosen
SPLIT_TILES = 8  # of centres to a block, so that several blocks share their rows in the cache


def gpu_kmeans(X, count, threads):
    """The labels after ITERATIONS of Lloyd's, from a host array, with the same upload as ours."""
    rows = load_rows(X, threads)[: len(X)]
    rng = np.random.default_rng(0)
    size = min(len(X), max(SAMPLE_PER_CENTER * count, LEAST_SAMPLE))
    sample = rows[cupy.asarray(rng.choice(len(X), size, replace=False))]
    scale = np.float32(math.ldexp(1, 8 - math.frexp(float(abs(sample).max()))[1]))
    centers, nearest = seeds(sample, count, scale, rng), nearest_to(rows, scale)
    labels, sums = cupy.full(len(X), -1, np.int32), cupy.zeros((count, X.shape[1] + 1))
    for _ in range(ITERATIONS):
        launch("move_rows", X.shape[1], len(X), rows, len(X), nearest(centers), labels, sums)
        means = (sums[:, :-1] / sums[:, -1:]).astype(np.float32)
        centers = cupy.where(sums[:, -1:] > 0, means, centers)
    return labels.get()


def seeds(sample, count, scale, rng):
    """Greedy k-means++, many centres a round: of candidates drawn by d², those that gain most."""
    nearest = nearest_to(sample, scale)
    chosen = [sample[:1]]
    d2, left = nearest(chosen[0])[:, 1].view(np.float32), count - 1
    for rounds in range(min(SEEDING_ROUNDS, left), 0, -1):
        wanted, total = left // rounds, cupy.cumsum(d2, dtype=float)
        draws = cupy.asarray(rng.random(TRIALS * wanted + TRIALS)) * total[-1]
        candidates = sample[cupy.searchsorted(total, draws)]
        found = nearest(candidates)
        gains = cupy.maximum(d2 - found[:, 1].view(np.float32), 0)
        order = cupy.argsort(-cupy.bincount(found[:, 0], gains, len(candidates)))
        chosen.append(candidates[order[:wanted]])
        d2, left = cupy.minimum(d2, nearest(chosen[-1])[:, 1].view(np.float32)), left - wanted
    return cupy.concatenate(chosen)


def nearest_to(rows, scale):
    """A function of centres that gives, for each row, the nearest and the bits of its d²."""
    own = rounded(rows, scale, are_rows=True)

    def nearest(centers):
        others, best = rounded(centers, scale, are_rows=False), cupy.full(len(own[1]), -1, np.int64)
        tiles = len(others[0])
        splits = -(-tiles // SPLIT_TILES)
        arguments = *own, *others, tiles, splits, SPLIT_TILES, best
        launch("nearest", rows.shape[1], len(best) * splits, *arguments)
        return best.view(np.int32).reshape(-1, 2)[: len(rows)]

    return nearest


def rounded(points, scale, are_rows):
    halves = empty_halves(*points.shape)
    norms = cupy.empty(len(halves) * TILE, np.float32)
    arguments = points, len(points), scale, int(are_rows), halves, norms
    launch("to_halves", points.shape[1], rounding_threads(len(points)), *arguments)
    return halves, norms


def launch(name, columns, threads, *arguments):
    module(columns).get_function(name)((-(-threads // TILE),), (TILE,), arguments)


@cache
def module(columns):
    text = Path(__file__).with_name("kmeans.cu").read_text()
    return cupy.RawModule(code=source_of(text, columns), options=OPTIONS)
