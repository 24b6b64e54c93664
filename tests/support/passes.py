"""Random problems for the passes, and comparisons with the reference."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from ecsago_islands.backends.device import Device
from ecsago_islands.backends.factory import open_backend
from ecsago_islands.backends.passes import TOP_K, Cut, Descent, Voters
from ecsago_islands.backends.reference import ReferenceBackend
from ecsago_islands.tree.nodes import layout, level_nodes, tree_of

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Components:
    centers: np.ndarray
    offset: np.ndarray
    rate: np.ndarray
    noise_nll: float = np.inf


def opened(name, rows, threads=2, block_rows=0):
    return closing(open_backend(rows, Device(name, threads), block_rows))


def assert_close(actual, expected, scale=None):
    """Unlike NumPy's own check, this lets no NaN through."""
    scale = np.abs(expected) if scale is None else scale
    assert actual.shape == expected.shape
    assert np.all(np.abs(actual - expected) <= TOLERANCE * scale + 1e-30)


def problem(n_rows, columns, n_centers, offset=0.0, seed=0):
    """Three unit clusters, `offset` apart and from the origin, and centres among them."""
    rng = np.random.default_rng(seed)
    homes = offset * rng.uniform(-1, 1, (3, columns))
    rows = homes[rng.integers(3, size=n_rows)] + rng.normal(size=(n_rows, columns))
    centers = homes[rng.integers(3, size=n_centers)] + rng.normal(0, 0.5, (n_centers, columns))
    sigma2 = columns * rng.uniform(0.5, 2, n_centers)
    return rows.astype(np.float32), centers.astype(np.float32), sigma2


def clear_of_ties(rows, centers):
    """Without the rows whose two nearest centres are too close for float32 to tell apart."""
    d2 = np.sort(ReferenceBackend(rows).distances2(centers), axis=0)
    return rows if len(centers) == 1 else rows[d2[1] > d2[0] * (1 + TOLERANCE)]


def mixture_problem(shape, offset):
    """A mixture that shares most rows, and the rows that float32 can rank beyond doubt."""
    rows, centers, _ = problem(*shape, offset)
    rng = np.random.default_rng(1)
    mixture = Components(
        centers, rng.random(len(centers)), (3 + rng.random(len(centers))) / shape[1]
    )
    cost = np.sort(ReferenceBackend(rows).nlls(mixture), axis=0)[: TOP_K + 1]
    mixture = replace(mixture, noise_nll=np.median(cost[0]) - 0.5)
    noise = ReferenceBackend(rows).responsibilities(mixture)[0][-1]
    clear = (np.diff(cost, axis=0) > TOLERANCE).all(axis=0) & (np.abs(noise - 0.5) > TOLERANCE)
    return rows[clear], mixture


def overlap_table(overlap, size):
    table = np.zeros((2, size, size))
    table[:, overlap.first, overlap.second] = overlap.rows, overlap.entropy
    return table


def weight_table(nearest, weights, anchors):
    table = np.zeros((len(nearest), anchors))
    np.put_along_axis(table, nearest, weights, axis=1)
    return table


def random_descent(mixture, anchors=None, labels_noise=True):
    """A random tree, whose level of 3 has the starts if there are anchors. Also a cut of it."""
    rng, count = np.random.default_rng(3), len(mixture.centers)
    tips = len(anchors.centers) if anchors else 9
    pairs = np.column_stack([np.arange(1, tips), rng.integers(np.arange(1, tips))])
    parent = tree_of(rng.permutation(pairs))[0]
    start = rng.choice(level_nodes(parent, 3 if anchors else tips), count).astype(np.int32)
    far2 = np.float32(mixture.centers.shape[1] * rng.uniform(0.8, 3, (2, max(count, tips))))
    voters = anchors and Voters(
        anchors, np.int32(rng.permutation(tips)), far2[0, :tips] / 3, far2[1, :tips]
    )
    own_far2 = far2[0, :count] * (np.arange(count) % 2 == 0)
    descent = Descent(
        mixture, labels_noise, own_far2, start, *vars(layout(parent)).values(), voters
    )
    tip = np.arange(tips, dtype=np.int32)
    depth = np.float32(np.where(tip < tips // 4, -1, rng.uniform(0.5, 1, tips)))
    return descent, Cut(np.arange(count, dtype=np.int32) % 3, tip * 7 // tips, tip + 100, depth)
