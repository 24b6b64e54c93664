"""The models that prototypes make by themselves. Each has prototypes, in prepared coordinates, and
gives every prototype a cluster. A cluster may have several.
"""

from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np
from numpy import ndarray

from ..backends.passes import Descent, Nearest, Passes, counting_cut
from ..utils.geometry import group_centers
from .noise import with_components
from .outliers import as_far2, fence
from .parameters import Mixture

NOISE = -1


@dataclass(frozen=True)
class Labelling:
    """What is said of each row. Results of formats 1 to 3 have no leaves and no outlier scores."""

    labels: ndarray  # int32
    membership: ndarray  # float32
    leaves: ndarray | None = None  # int32
    outlier_scores: ndarray | None = None  # float32

    def arrays(self) -> dict[str, ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}


class Model(Protocol):
    """Whatever labels rows. The arrays have an entry for each of its prototypes."""

    @property
    def centers(self) -> ndarray: ...
    @property
    def sigma2(self) -> ndarray: ...
    @property
    def fitness(self) -> ndarray: ...
    @property
    def cluster(self) -> ndarray: ...
    @property
    def base(self) -> "BaseModel": ...

    def label(self, rows: Passes) -> Labelling: ...


@dataclass(frozen=True)
class MixtureModel:
    """Preset auto's. Its prototypes are the mixture's components."""

    mixture: Mixture  # with float32 centres
    cluster: ndarray  # (prototypes,) int32
    labels_noise: bool  # or else a noise row goes to its likeliest component's cluster
    fence: float = np.inf  # times `sigma2`, from which a row is far

    @property
    def base(self) -> "MixtureModel":
        return self

    @property
    def components(self) -> Mixture:
        return self.mixture

    @property
    def centers(self) -> ndarray:
        return self.mixture.centers

    @property
    def sigma2(self) -> ndarray:
        return self.mixture.variance * self.mixture.dimensions

    @property
    def fitness(self) -> ndarray:
        return self.mixture.counts / self.sigma2

    @property
    def far2(self) -> ndarray:
        """A new row lies farther from a mean of n rows than those do, by (n + 1) / (n - 1)."""
        counts = np.maximum(self.mixture.counts, 2)
        return as_far2(self.fence * self.sigma2 * (counts + 1) / (counts - 1))

    def label(self, rows: Passes) -> Labelling:
        """With no regard to the `fence`."""
        owner, membership = rows.mixture_owners(self.mixture, self.cluster)
        # A noise row's owner is -1 - k, which counts back from the end of this table.
        as_noise = np.full_like(self.cluster, NOISE) if self.labels_noise else self.cluster[::-1]
        return Labelling(np.concatenate([self.cluster, as_noise]).take(owner), membership)

    def with_clusters(self, centers: ndarray, sigma2: ndarray) -> "MixtureModel":
        """With some more, of one component each."""
        added = self.cluster.max() + 1 + np.arange(len(centers), dtype=np.int32)
        mixture = with_components(self.mixture, centers, sigma2)
        return replace(self, mixture=mixture, cluster=np.append(self.cluster, added))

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
    fence: float = np.inf
    labels_noise = False

    @property
    def base(self) -> "NearestModel":
        return self

    @property
    def components(self) -> Nearest:
        return Nearest(self.centers)

    @property
    def far2(self) -> ndarray:
        return as_far2(self.fence * self.sigma2)

    def label(self, rows: Passes) -> Labelling:
        owner, d2 = rows.assign(self.components)
        membership = np.exp(d2 * (-0.5 / self.sigma2).astype(np.float32)[owner])
        return Labelling(self.cluster.take(owner), membership)

    def keeping(self, kept: ndarray) -> "NearestModel":
        arrays = "centers", "sigma2", "fitness", "cluster"
        return replace(self, **{name: getattr(self, name)[kept] for name in arrays})


BaseModel = MixtureModel | NearestModel
AnyModel = TypeVar("AnyModel", MixtureModel, NearestModel)


def by_prototype(model: BaseModel, far2: ndarray) -> Descent:
    """The descent whose tips are the prototypes themselves."""
    tips = np.arange(len(far2), dtype=np.int32)
    return Descent(model.components, model.labels_noise, far2, tips, 0 * tips - 1, tips, tips + 1)


def with_fence(model: AnyModel, sample: Passes) -> AnyModel:
    """From how far the rows of the `sample`, to which the model was fitted, lie from it."""
    descent = replace(by_prototype(model, as_far2(model.sigma2)), labels_noise=False)
    score = sample.place(descent, counting_cut(descent))[-1]
    if isinstance(model, MixtureModel):
        score = score[replace(model, labels_noise=True).label(sample).labels >= 0]
    return replace(model, fence=fence(score / np.maximum(1 - score, 1e-7)))


def cluster_sizes(model: Model, owned: ndarray) -> ndarray:
    return np.rint(np.bincount(model.cluster, owned)).astype(np.int64)


def number_clusters(rows: Passes, model: AnyModel, min_size: int) -> tuple[AnyModel, ndarray]:
    """Number the clusters by falling size, and drop those under `min_size`, except the largest.

    Also returns the rows that each remaining prototype owns.
    """
    while True:
        owned = rows.tip_counts(by_prototype(model, model.far2))
        sizes = cluster_sizes(model, owned)
        large = sizes >= min(min_size, sizes.max())
        if not sizes.any() and isinstance(model, MixtureModel):  # every row is noise
            model = replace(model, mixture=replace(model.mixture, noise_nll=np.inf), fence=np.inf)
        elif not large.all():
            model = model.keeping(large[model.cluster])
            model = replace(model, cluster=np.unique(model.cluster, return_inverse=True)[1])
        else:
            break
    by_size = np.argsort(np.argsort(-sizes, kind="stable")).astype(np.int32)
    return replace(model, cluster=by_size[model.cluster]), owned


def cluster_centers(model: Model, owned: ndarray) -> ndarray:
    """The mean of each cluster's prototypes, by the rows that they own."""
    return group_centers(model.centers, owned, model.cluster)
