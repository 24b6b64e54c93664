"""Lays the sampled rows and the prototypes out in two dimensions."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..io.result import Result

FAITHFUL = 0.75  # of the variance between clusters, that a plane must keep
NEIGHBOUR_ROWS, NEIGHBOUR_AXES = 1500, 50  # t-SNE is slow
MOST_PROTOTYPES = 300  # more would hide the rows


@dataclass(frozen=True)
class Projection:
    rows: ndarray  # (rows, 2)
    labels: ndarray
    prototypes: ndarray  # (prototypes, 2)
    clusters: ndarray  # of the prototypes
    axes: tuple[str, str]  # their names; empty where the units mean nothing
    method: str


def project(result: Result) -> Projection:
    rows, labels, model = result.sample_rows.astype(float), result.sample_labels, result.model
    drawn = _drawn_prototypes(model.cluster)
    centers, clusters = model.centers[drawn], model.cluster[drawn]
    names = result.schema.titles
    if len(names) <= 2:
        rows, centers = result.preparation.restore(rows), result.preparation.restore(centers)
        if len(names) == 2:
            return Projection(
                rows, labels, centers, clusters, (names[0], names[1]), "in the input's units"
            )
        rows = np.column_stack([rows, np.random.default_rng(0).random(len(rows))])
        centers = np.column_stack([centers, np.full(len(centers), 0.5)])
        return Projection(
            rows, labels, centers, clusters, (names[0], ""), "spread upwards at random"
        )

    mean = rows.mean(axis=0)
    rows, centers = (rows - mean) / 2**30, (centers - mean) / 2**30
    between = _cluster_means(centers, clusters)
    plane = _axes(between, rows, 2)
    if np.square(between @ plane).sum() >= FAITHFUL * np.square(between).sum() or len(rows) < 50:
        method = "on the plane that parts the clusters' centres best"
        return Projection(rows @ plane, labels, centers @ plane, clusters, ("", ""), method)

    from sklearn.manifold import TSNE

    shown = np.random.default_rng(0).permutation(len(rows))[:NEIGHBOUR_ROWS]
    layout = TSNE(perplexity=15, max_iter=400, angle=0.8, random_state=0)
    axes = _axes(between, rows, NEIGHBOUR_AXES)
    points = layout.fit_transform(np.vstack([rows[shown], centers]) @ axes)
    method = "by t-SNE, which keeps neighbours together but not distances or sizes"
    return Projection(
        points[: len(shown)], labels[shown], points[len(shown) :], clusters, ("", ""), method
    )


def _drawn_prototypes(cluster: ndarray) -> ndarray:
    """All, or some at even steps, with at least one of each cluster."""
    spaced = np.arange(0, len(cluster), -(-len(cluster) // MOST_PROTOTYPES))
    return np.union1d(spaced, np.unique(cluster, return_index=True)[1])


def _cluster_means(centers: ndarray, cluster: ndarray) -> ndarray:
    means = np.array([centers[cluster == k].mean(axis=0) for k in range(cluster.max() + 1)])
    return means - means.mean(axis=0)


def _axes(between: ndarray, rows: ndarray, count: int) -> ndarray:
    """The principal axes of `between`, and after those, of `rows`."""
    faint = 1e-3 * (np.linalg.norm(between) or 1) / (np.linalg.norm(rows) or 1)
    return np.linalg.svd(np.vstack([between, faint * rows[:500]]), full_matrices=False)[2][:count].T
