"""The fitted prototypes, and how they label rows."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from ..backends.passes import Backend, Mixture, Passes, by_distance

NOISE = -1


@dataclass(frozen=True)
class Model:
    """In prepared coordinates. A cluster may own several prototypes."""

    centers: ndarray  # (prototypes, columns) float32
    sigma2: ndarray  # the mean d² of each prototype's rows
    fitness: ndarray
    cluster: ndarray  # (prototypes,) int32
    # The terms of a `Mixture`. With no rates, a row goes to the nearest centre, as in the thesis.
    offset: ndarray
    rate: ndarray
    background: float = np.inf
    labels_noise: bool = False  # or else background rows are given a cluster too

    def mixture(self) -> Mixture:
        if not self.rate.any():
            return by_distance(self.centers)
        return Mixture(self.centers, self.offset, self.rate, self.background)

    def keeping(self, kept: ndarray) -> "Model":
        arrays = {name: value[kept] for name, value in vars(self).items() if np.ndim(value)}
        arrays["cluster"] = np.unique(arrays["cluster"], return_inverse=True)[1].astype(np.int32)
        return replace(self, **arrays)


@dataclass(frozen=True)
class Labelling:
    labels: ndarray  # (rows,) int32
    membership: ndarray  # (rows,) float32


def label_rows(backend: Backend, model: Model) -> Labelling:
    if model.rate.any():
        owner, membership = backend.mixture_owners(model.mixture(), model.cluster)
    else:
        owner, d2 = backend.cheapest(model.mixture())
        membership = np.exp(d2 * (-0.5 / model.sigma2).astype(np.float32)[owner])
    strays = np.full_like(model.cluster, NOISE) if model.labels_noise else model.cluster[::-1]
    return Labelling(np.concatenate([model.cluster, strays]).take(owner), membership)


def number_clusters(rows: Passes, model: Model, least_size: int) -> tuple[Model, ndarray]:
    """Number the clusters by falling size, and drop those under `least_size`, except the largest.

    Also returns the rows that each remaining prototype owns.
    """
    while True:
        strays, owned = rows.owner_counts(model.mixture()).reshape(2, -1)
        if not model.labels_noise:
            owned += strays[::-1]
        sizes = np.bincount(model.cluster, owned)
        large = sizes >= min(least_size, sizes.max())
        if not sizes.any():
            model = replace(model, background=np.inf)
        elif not large.all():
            model = model.keeping(large[model.cluster])
        else:
            break
    place = np.argsort(np.argsort(-sizes, kind="stable")).astype(np.int32)
    return replace(model, cluster=place[model.cluster]), owned


def cluster_summary(model: Model, owned: ndarray) -> tuple[ndarray, ndarray]:
    """Each cluster's centre, as the mean of its prototypes by the rows they own, and its size."""
    sizes = np.bincount(model.cluster, owned).astype(np.int64)
    centers = np.zeros((len(sizes), model.centers.shape[1]))
    np.add.at(centers, model.cluster, model.centers * owned[:, None])
    return centers / sizes[:, None], sizes
