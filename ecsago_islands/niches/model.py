"""The fitted prototypes, and how they label rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from ..backends.protocol import Backend, Mixture, by_distance

NOISE = -1
PIECE_ROWS = 1 << 15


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

    def keeping(self, kept: ndarray) -> "Model":
        arrays = {name: value[kept] for name, value in vars(self).items() if np.ndim(value)}
        arrays["cluster"] = np.unique(arrays["cluster"], return_inverse=True)[1].astype(np.int32)
        return replace(self, **arrays)


@dataclass(frozen=True)
class Labelling:
    labels: ndarray  # (rows,) int32
    membership: ndarray  # (rows,) float32


def label_rows(backend: Backend, model: Model) -> Labelling:
    owner, membership = _owners(backend, model)
    return Labelling(_labels(owner, model), membership)


def label_and_number(
    backend: Backend, model: Model, least_size: int
) -> tuple[Model, ndarray, Labelling]:
    """Label the training rows, with clusters renumbered by falling size.

    Clusters under `least_size` are dropped, except the largest. Also returns the rows that each
    remaining prototype owns.
    """
    while True:
        owner, membership = _owners(backend, model)
        count = len(model.centers)
        tally = np.zeros(2 * count, np.int64)
        for piece in _pieces(owner):
            tally += np.bincount(piece + count, minlength=2 * count)
        strays, owned = tally.reshape(2, count)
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
    model = replace(model, cluster=place[model.cluster])
    return model, owned, Labelling(_labels(owner, model), membership)


def cluster_summary(model: Model, owned: ndarray) -> tuple[ndarray, ndarray]:
    """Each cluster's centre, as the mean of its prototypes by the rows they own, and its size."""
    sizes = np.bincount(model.cluster, owned).astype(np.int64)
    centers = np.zeros((len(sizes), model.centers.shape[1]))
    np.add.at(centers, model.cluster, model.centers * owned[:, None])
    return centers / sizes[:, None], sizes


def _owners(backend: Backend, model: Model) -> tuple[ndarray, ndarray]:
    if model.rate.any():
        mixture = Mixture(model.centers, model.offset, model.rate, model.background)
        return backend.mixture_owners(mixture, model.cluster)
    owner, d2 = backend.cheapest(by_distance(model.centers))
    return owner, np.exp(d2 * (-0.5 / model.sigma2).astype(np.float32)[owner])


def _labels(owner: ndarray, model: Model) -> ndarray:
    """Turn owners into labels, in place."""
    strays = np.full_like(model.cluster, NOISE) if model.labels_noise else model.cluster[::-1]
    label = np.concatenate([model.cluster, strays])
    for piece in _pieces(owner):
        piece[:] = label.take(piece)
    return owner


def _pieces(per_row: ndarray) -> Iterator[ndarray]:
    """Views short enough that NumPy's temporary arrays stay in cache."""
    return (per_row[start : start + PIECE_ROWS] for start in range(0, len(per_row), PIECE_ROWS))
