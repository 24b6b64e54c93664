"""The fitted prototypes, and how they label rows."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from ..backends.protocol import Backend

NOISE = -1


@dataclass(frozen=True)
class Model:
    """In prepared coordinates. A cluster may own several prototypes."""

    centers: ndarray  # (prototypes, columns) float32
    sigma2: ndarray
    fitness: ndarray
    cluster: ndarray  # (prototypes,) int32


@dataclass(frozen=True)
class Labelling:
    labels: ndarray  # (rows,) int32
    membership: ndarray  # (rows,) float32


def label_rows(backend: Backend, model: Model) -> Labelling:
    assignment = backend.nearest(model.centers, model.sigma2)
    return Labelling(model.cluster[assignment.owner], assignment.membership)


def label_and_number(backend: Backend, model: Model) -> tuple[Model, ndarray, Labelling]:
    """Label the training rows, with clusters renumbered by falling size.

    Prototypes that own no row are dropped. Also returns the rows that each of the rest owns.
    """
    assignment = backend.nearest(model.centers, model.sigma2)
    owned = np.bincount(assignment.owner, minlength=len(model.centers))
    order = np.argsort(-np.bincount(model.cluster, owned), kind="stable")
    cluster = np.argsort(order).astype(np.int32)[model.cluster]
    labelling = Labelling(cluster[assignment.owner], assignment.membership)
    arrays = vars(replace(model, cluster=cluster)).values()
    return Model(*(array[owned > 0] for array in arrays)), owned[owned > 0], labelling


def cluster_summary(model: Model, owned: ndarray) -> tuple[ndarray, ndarray]:
    """Each cluster's centre, as the mean of its prototypes by the rows they own, and its size."""
    sizes = np.bincount(model.cluster, owned).astype(np.int64)
    centers = np.zeros((len(sizes), model.centers.shape[1]))
    np.add.at(centers, model.cluster, model.centers * owned[:, None])
    return centers / sizes[:, None], sizes
