"""Where rows lie in the tree and among the anchors, which gives their cluster at any level."""

from collections.abc import Mapping

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ..backends.device import Backend
from ..io.old_levels import GraphModel
from ..io.result import Result
from ..mixture.model import NOISE, Model
from ..tree.model import TreeModel
from ..utils.geometry import squared_norms

Places = Mapping[str, ndarray]  # the arrays of /annotations/drawn
AT_ONCE = 1 << 21  # values


def locate(result: Result, rows: Backend) -> dict[str, ndarray]:
    places = {"prototype": rows.assign(result.model.base.components)[0]}
    if (leaves := result.model.label(rows).leaves) is not None:
        places["leaves"] = leaves
    if result.anchors:
        anchors, votes = rows.anchor_weights(result.anchors)
        places |= {"anchors": anchors, "votes": votes / votes.sum(axis=1, keepdims=True)}
    every = np.arange(rows.shape[0])
    gaps = rows.take(every) - _positions(result, places, every)
    return places | {"residual": squared_norms(gaps)}


def labels_at(model: Model, drawn: Places) -> ndarray:
    """As the model would label the drawn rows. With no tree, a tied vote may fall otherwise."""
    if isinstance(model, TreeModel):
        labels = model.tree.label[drawn["leaves"]]
    elif isinstance(model, GraphModel):
        votes = _votes(model.cluster[drawn["anchors"]], drawn["votes"], model.cluster.max() + 1)
        labels = np.ravel(votes.argmax(axis=1))
    else:
        labels = model.cluster[drawn["prototype"]]
    return np.where(drawn["labels"] == NOISE, NOISE, labels)


def misfit(level: Result, drawn: Places, labels: ndarray) -> ndarray:
    """About each drawn row's d² to its cluster's centre."""
    found, centers = drawn["residual"].astype(float), level.prepared_centers
    for some in np.array_split(
        np.arange(len(labels)), 1 + len(labels) * centers[0].size // AT_ONCE
    ):
        found[some] += squared_norms(_positions(level, drawn, some) - centers[labels[some]])
    return found


def _positions(result: Result, places: Places, rows: ndarray) -> ndarray:
    """The weighted mean of each row's anchors, or else its prototype."""
    if graph := result.anchors:
        votes = _votes(places["anchors"][rows], places["votes"][rows], len(graph.centers))
        return votes @ graph.centers
    return result.model.base.centers[places["prototype"][rows]]


def _votes(choices: ndarray, weights: ndarray, count: int) -> csr_array:
    """Rows by `count` choices: the weight that each row gives each."""
    rows = np.repeat(np.arange(len(choices)), choices.shape[1])
    return csr_array((weights.ravel(), (rows, choices.ravel())), (len(choices), count))
