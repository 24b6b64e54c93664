"""The tree's regions: the mixture's clusters, and one for each group of rows that lies in none."""

from dataclasses import replace

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..graph.far_clusters import far_clusters
from ..mixture.model import MixtureModel, by_prototype, number_clusters, with_fence
from ..parallel.rows import DistributedRows
from ..search.sample.drawing import Sample
from .routes import Linked, Route


def find_regions(
    model: MixtureModel,
    route: Route,
    rows: DistributedRows,
    sample: Sample,
    min_size: int,
    rare_size: int,
    rng: Generator,
) -> Linked:
    """A cluster of the `model` needs `min_size` rows, and one among its noise `rare_size`."""
    model, points = _with_duplicates(with_fence(model, sample.rows), rows, sample)
    model, owned = number_clusters(rows, model, min_size)
    if sample.drawn < rows.shape[0] and not sample.gridded:
        noise = _noise_rows(model, owned, route, rows)
        centers, sigma2 = far_clusters(model, rows, noise, rare_size, sample.ties, rng)
        if len(centers):
            model, points = model.with_clusters(centers, sigma2), np.vstack([points, centers])
            model, owned = number_clusters(rows, model, rare_size)
    isolated = {point.tobytes() for point in points}
    own = [center.tobytes() in isolated for center in model.centers] if isolated else []
    return Linked(model, owned, route, np.unique(model.cluster[own]))


def _with_duplicates(
    model: MixtureModel, rows: DistributedRows, sample: Sample
) -> tuple[MixtureModel, ndarray]:
    """With a cluster for each duplicate group that lies apart or in noise, and their points."""
    if not (duplicates := sample.duplicates):
        return model, model.centers[:0]
    labelling = replace(model, labels_noise=True).label(rows.local.with_rows(duplicates.points))
    own = duplicates.apart | (labelling.labels < 0)
    return model.with_clusters(duplicates.points[own], duplicates.radius2[own]), duplicates.points[
        own
    ]


def _noise_rows(model: MixtureModel, owned: ndarray, route: Route, rows: DistributedRows) -> int:
    """On the graph's route, only the background counts as noise."""
    if route == Route.GRAPH or not model.labels_noise:
        far2 = model.far2 * (route != Route.GRAPH)
        owned = rows.tip_counts(by_prototype(replace(model, labels_noise=True), far2))
    return rows.shape[0] - int(owned.sum())
