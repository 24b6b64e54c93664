"""Lays the sampled rows out in two dimensions."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from ..results.record import MOST_CLUSTERS
from .level import Level
from .profiles import units

FAITHFUL = 0.75  # of the variance between clusters, that a plane must keep
NEIGHBOUR_ROWS, NEIGHBOUR_AXES = 1500, 50  # t-SNE is slow, so other rows go beside those
NEIGHBOURS = 3
UMAP_ROWS = 8000
MOST_CENTERS = 12_000  # of clusters that have no sampled row


@dataclass(frozen=True)
class RowMap:
    points: ndarray  # (points, 2)
    nodes: ndarray  # of the tree, or the clusters of a result with none; -1 for noise
    labels: ndarray
    axes: tuple[str, str]  # their names; empty where the units mean nothing
    method: str


def project(level: Level) -> RowMap:
    result, tree = level.result, level.result.tree
    if "umap" in level.drawn:
        shown = np.random.default_rng(0).permutation(len(level.labels))[:UMAP_ROWS]
        nodes, points = level.drawn["leaves"] if tree else level.labels, level.drawn["umap"]
        method = f"{len(shown):,} of the rows, on the file's own UMAP"
        return RowMap(points[shown], nodes[shown], level.labels[shown], ("", ""), method)

    rows, labels, centers = result.sample_rows, result.sample_labels, result.prepared_centers
    unseen = np.setdiff1d(np.flatnonzero(level.sizes), labels)[:MOST_CENTERS]
    nodes = np.append(labels, unseen)
    if tree:
        root = np.zeros(len(centers), int)
        root[tree.label[tree.roots]] = tree.roots
        nodes = np.append(level.run.sample_leaves, root[unseen])
    points, axes, method = _laid_out(level, np.vstack([rows, centers[unseen]]).astype(float))
    added = f" and the centres of {len(unseen):,} clusters" * bool(len(unseen))
    method = f"{len(rows):,} of the rows{added}, {method}"
    return RowMap(points, nodes, np.append(labels, unseen), axes, method)


def _laid_out(level: Level, rows: ndarray) -> tuple[ndarray, tuple[str, str], str]:
    result, rng = level.result, np.random.default_rng(0)
    if rows.shape[1] <= 2:
        principal = result.preparation.principal
        names = principal.names if principal else result.schema.titles
        rows = result.preparation.restore_clustered(rows)
        if len(names) == 2:
            method = "on their principal components" if principal else units(level)
            return rows, (names[0], names[1]), method
        return (
            np.column_stack([rows, rng.random(len(rows))]),
            (names[0], ""),
            "spread upwards at random",
        )

    rows = (rows - rows.mean(axis=0)) / 2**30
    between = result.prepared_centers[level.shown[:MOST_CLUSTERS]] / 2**30
    between -= between.mean(axis=0)
    plane = _axes(between, rows, 2)
    if np.square(between @ plane).sum() >= FAITHFUL * np.square(between).sum() or len(rows) < 50:
        return rows @ plane, ("", ""), "on the plane that parts the clusters' centres best"

    from sklearn.manifold import TSNE

    rows = rows @ _axes(between, rows, NEIGHBOUR_AXES)
    first = rng.permutation(len(rows))[:NEIGHBOUR_ROWS]
    layout = TSNE(perplexity=15, max_iter=400, angle=0.8, random_state=0)
    with threadpool_limits(1):  # on a busy machine, OpenMP's threads spend their time waiting
        placed = layout.fit_transform(rows[first])
    distances, nearest = KDTree(rows[first]).query(rows, NEIGHBOURS)
    around = placed[nearest] - placed[nearest[:, :1]]
    # Towards the other neighbours, but not far, as they may lie in another cluster.
    gap = np.median(KDTree(placed).query(placed, NEIGHBOURS)[0][:, -1])
    shift = (around.mean(axis=1)).clip(-gap, gap) + rng.normal(0, gap / 3, (len(rows), 2))
    points = placed[nearest[:, 0]] + shift * (distances[:, :1] > 0)
    return points, ("", ""), "by t-SNE, which keeps neighbours together but not distances or sizes"


def _axes(between: ndarray, rows: ndarray, count: int) -> ndarray:
    """The principal axes of `between`, and after those, of `rows`."""
    faint = 1e-3 * (np.linalg.norm(between) or 1) / (np.linalg.norm(rows) or 1)
    return np.linalg.svd(np.vstack([between, faint * rows[:500]]), full_matrices=False)[2][:count].T
