"""The fitted models, which label rows. Each has prototypes, in prepared coordinates, and gives
every prototype a cluster. A cluster may have several.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy import ndarray

from ..backends.passes import Anchors, Nearest, Passes
from ..utils.geometry import distances2, group_centers
from .parameters import Mixture

NOISE = -1
COMPARED_AT_ONCE = 1 << 22  # pairs of anchors, which bounds the memory


@dataclass(frozen=True)
class Labelling:
    labels: ndarray  # (rows,) int32
    membership: ndarray  # (rows,) float32


@dataclass(frozen=True)
class MixtureModel:
    """Preset auto's. Its prototypes are the mixture's components."""

    mixture: Mixture  # with float32 centres
    cluster: ndarray  # (prototypes,) int32
    labels_noise: bool  # or else a noise row goes to its likeliest component's cluster

    @property
    def centers(self) -> ndarray:
        return self.mixture.centers

    @property
    def sigma2(self) -> ndarray:
        return self.mixture.variance * self.mixture.dimensions

    @property
    def fitness(self) -> ndarray:
        return self.mixture.counts / self.sigma2

    def label(self, rows: Passes) -> Labelling:
        owner, membership = rows.mixture_owners(self.mixture, self.cluster)
        # A noise row's owner is -1 - k, which counts back from the end of this table.
        as_noise = np.full_like(self.cluster, NOISE) if self.labels_noise else self.cluster[::-1]
        return Labelling(np.concatenate([self.cluster, as_noise]).take(owner), membership)

    def count(self, rows: Passes) -> ndarray:
        """How many rows take their label from each prototype."""
        as_noise, owned = rows.owner_counts(self.mixture).reshape(2, -1)
        return owned if self.labels_noise else owned + as_noise[::-1]

    def keeping(self, kept: ndarray) -> "MixtureModel":
        """With only the clusters of the `kept` prototypes."""
        return replace(self, mixture=self.mixture.subset(kept), cluster=self.cluster[kept])


@dataclass(frozen=True)
class NearestModel:
    """Preset thesis's. A row goes to the nearest prototype, and none is noise."""

    centers: ndarray  # (prototypes, columns) float32
    sigma2: ndarray  # the mean d² of each prototype's rows
    fitness: ndarray
    cluster: ndarray  # (prototypes,) int32

    def label(self, rows: Passes) -> Labelling:
        owner, d2 = rows.assign(Nearest(self.centers))
        membership = np.exp(d2 * (-0.5 / self.sigma2).astype(np.float32)[owner])
        return Labelling(self.cluster.take(owner), membership)

    def count(self, rows: Passes) -> ndarray:
        return rows.owner_counts(Nearest(self.centers))[len(self.centers) :]

    def keeping(self, kept: ndarray) -> "NearestModel":
        return NearestModel(*(array[kept] for array in vars(self).values()))


@dataclass(frozen=True)
class GraphModel:
    """Preset auto's, at a level of the anchor graph. Its prototypes are the anchors, which vote."""

    anchors: Anchors
    sigma2: ndarray
    rows: ndarray  # each anchor's part of the rows, as estimated from the graph's
    cluster: ndarray  # (anchors,) int32
    depth: ndarray  # of each anchor in its cluster: 1 far inside, and less towards a border
    base: MixtureModel  # says which rows are noise

    @classmethod
    def undivided(
        cls, anchors: Anchors, sigma2: ndarray, rows: ndarray, base: MixtureModel
    ) -> "GraphModel":
        return cls(anchors, sigma2, rows, np.zeros(len(rows), np.int32), np.ones(len(rows)), base)

    @property
    def centers(self) -> ndarray:
        return self.anchors.centers

    @property
    def fitness(self) -> ndarray:
        return np.divide(self.rows, self.sigma2, np.zeros(len(self.rows)), where=self.sigma2 > 0)

    def label(self, rows: Passes) -> Labelling:
        labels, votes = rows.anchor_votes(self.anchors, self.cluster, self.depth)
        owner, signal = rows.mixture_owners(self.base.mixture, np.zeros_like(self.base.cluster))
        if self.base.labels_noise:
            labels[owner < 0] = NOISE
        return Labelling(labels, votes * signal)

    def labels(self, rows: Passes) -> ndarray:
        if self.base.labels_noise:
            return self.label(rows).labels
        return rows.anchor_votes(self.anchors, self.cluster, self.depth)[0]

    def count(self, rows: Passes) -> ndarray:
        return self.divided(rows.label_counts(self, int(self.cluster.max()) + 1))

    def divided(self, sizes: ndarray) -> ndarray:
        """Each cluster's rows, divided among its anchors."""
        parts = self.rows + 1e-9
        return parts * (sizes / np.bincount(self.cluster, parts))[self.cluster]

    def keeping(self, kept: ndarray) -> "GraphModel":
        """The other anchors join the cluster of the nearest that is kept."""
        cluster, others, centers = self.cluster.copy(), np.flatnonzero(~kept), self.centers[kept]
        for some in np.array_split(others, 1 + len(others) * len(centers) // COMPARED_AT_ONCE):
            cluster[some] = cluster[kept][distances2(self.centers[some], centers).argmin(1)]
        return replace(self, cluster=cluster)


BaseModel = MixtureModel | NearestModel
Model = BaseModel | GraphModel
AnyModel = TypeVar("AnyModel", MixtureModel, NearestModel, GraphModel)


def base_of(model: Model) -> BaseModel:
    return model.base if isinstance(model, GraphModel) else model


def cluster_sizes(model: Model, owned: ndarray) -> ndarray:
    return np.rint(np.bincount(model.cluster, owned)).astype(np.int64)


def number_clusters(rows: Passes, model: AnyModel, min_size: int) -> tuple[AnyModel, ndarray]:
    """Number the clusters by falling size, and drop those under `min_size`, except the largest.

    Also returns the rows that each remaining prototype owns.
    """
    while True:
        owned = model.count(rows)
        sizes = cluster_sizes(model, owned)
        large = sizes >= min(min_size, sizes.max())
        if not sizes.any() and isinstance(model, MixtureModel):  # every row is noise
            model = replace(model, mixture=replace(model.mixture, noise_nll=np.inf))
        elif not large.all():
            model = model.keeping(large[model.cluster])
            model = replace(model, cluster=np.unique(model.cluster, return_inverse=True)[1])
        else:
            break
    by_size = np.argsort(np.argsort(-sizes, kind="stable")).astype(np.int32)
    return replace(model, cluster=by_size[model.cluster]), owned


def cluster_summary(model: Model, owned: ndarray) -> tuple[ndarray, ndarray]:
    """Each cluster's centre, as the mean of its prototypes by the rows they own, and its size."""
    return group_centers(model.centers, owned, model.cluster), cluster_sizes(model, owned)
