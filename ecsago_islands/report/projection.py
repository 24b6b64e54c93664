"""Lays the sampled rows and the prototypes out in two dimensions."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from threadpoolctl import threadpool_limits

from ..mixture.model import Model
from ..utils.geometry import squared_norms
from .annotations import MOST_CLUSTERS
from .level import Level
from .profiles import units

FAITHFUL = 0.75  # of the variance between clusters, that a plane must keep
NEIGHBOUR_ROWS, NEIGHBOUR_AXES = 1500, 50  # t-SNE is slow
MOST_PROTOTYPES = 300  # more would hide the rows
UMAP_ROWS = 8000


@dataclass(frozen=True)
class Projection:
    rows: ndarray  # (rows, 2)
    labels: ndarray
    prototypes: ndarray  # (prototypes, 2)
    clusters: ndarray  # of the prototypes
    axes: tuple[str, str]  # their names; empty where the units mean nothing
    method: str


def project(level: Level) -> Projection:
    if "umap" in level.drawn:
        shown = np.random.default_rng(0).permutation(len(level.labels))[:UMAP_ROWS]
        rows, labels = level.drawn["umap"][shown].astype(float), level.labels[shown]
        return Projection(rows, labels, rows[:0], labels[:0], ("", ""), "on the file's own UMAP")
    result = level.result
    rows, labels, model = result.sample_rows.astype(float), result.sample_labels, result.model
    drawn = _drawn_prototypes(model, result.prepared_centers)
    centers, clusters = model.centers[drawn], model.cluster[drawn]
    if rows.shape[1] <= 2:
        principal = result.preparation.principal
        names = principal.names if principal else result.schema.titles
        rows, centers = map(result.preparation.restore_clustered, (rows, centers))
        if len(names) == 2:
            method = "on their principal components" if principal else units(level)
            return Projection(rows, labels, centers, clusters, (names[0], names[1]), method)
        rows = np.column_stack([rows, np.random.default_rng(0).random(len(rows))])
        centers = np.column_stack([centers, np.full(len(centers), 0.5)])
        return Projection(
            rows, labels, centers, clusters, (names[0], ""), "spread upwards at random"
        )

    mean = rows.mean(axis=0)
    rows, centers = (rows - mean) / 2**30, (centers - mean) / 2**30
    between = result.prepared_centers[:MOST_CLUSTERS] / 2**30
    between -= between.mean(axis=0)
    plane = _axes(between, rows, 2)
    if np.square(between @ plane).sum() >= FAITHFUL * np.square(between).sum() or len(rows) < 50:
        method = "on the plane that parts the clusters' centres best"
        return Projection(rows @ plane, labels, centers @ plane, clusters, ("", ""), method)

    from sklearn.manifold import TSNE

    shown = np.random.default_rng(0).permutation(len(rows))[:NEIGHBOUR_ROWS]
    layout = TSNE(perplexity=15, max_iter=400, angle=0.8, random_state=0)
    axes = _axes(between, rows, NEIGHBOUR_AXES)
    with threadpool_limits(1):  # on a busy machine, OpenMP's threads spend their time waiting
        points = layout.fit_transform(np.vstack([rows[shown], centers]) @ axes)
    method = "by t-SNE, which keeps neighbours together but not distances or sizes"
    return Projection(
        points[: len(shown)], labels[shown], points[len(shown) :], clusters, ("", ""), method
    )


def _drawn_prototypes(model: Model, centers: ndarray) -> ndarray:
    """All, if they are few. Or else the most central one of each of the larger clusters."""
    if len(model.cluster) <= MOST_PROTOTYPES and np.array_equal(model.centers, model.base.centers):
        return np.arange(len(model.cluster))
    order = np.argsort(squared_norms(model.centers - centers[model.cluster]), kind="stable")
    return order[np.unique(model.cluster[order], return_index=True)[1]][:MOST_CLUSTERS]


def _axes(between: ndarray, rows: ndarray, count: int) -> ndarray:
    """The principal axes of `between`, and after those, of `rows`."""
    faint = 1e-3 * (np.linalg.norm(between) or 1) / (np.linalg.norm(rows) or 1)
    return np.linalg.svd(np.vstack([between, faint * rows[:500]]), full_matrices=False)[2][:count].T
