"""The fitted models and their levels, as groups of a result file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..backends.passes import Anchors
from ..linking.front.record import Front
from ..mixture.model import BaseModel, GraphModel, MixtureModel, NearestModel
from ..mixture.parameters import Mixture


def model_contents(model: BaseModel) -> dict[str, Any]:
    """The file marks a `NearestModel` by rates of zero."""
    shared = {name: getattr(model, name) for name in ("centers", "sigma2", "fitness", "cluster")}
    if isinstance(model, NearestModel):
        zeros = np.zeros(len(model.centers))
        return shared | {
            "offset": zeros,
            "rate": zeros,
            "background": np.inf,
            "labels_noise": False,
        }
    mixture = model.mixture
    densities = {"offset": mixture.offset, "rate": mixture.rate, "background": mixture.noise_nll}
    return shared | densities | {"labels_noise": model.labels_noise}


def model_from(stored: Mapping[str, Any]) -> BaseModel:
    centers, sigma2, fitness = stored["centers"], stored["sigma2"], stored["fitness"]
    if not stored["rate"].any():
        return NearestModel(centers, sigma2, fitness, stored["cluster"])
    variance = 0.5 / stored["rate"]
    mixture = Mixture(
        centers,
        variance,
        counts=fitness * sigma2,
        dimensions=round(sigma2[0] / variance[0]),
        offset=stored["offset"],
        noise_nll=float(stored["background"]),
    )
    return MixtureModel(mixture, stored["cluster"], bool(stored["labels_noise"]))


def front_contents(front: Front) -> dict[str, Any]:
    names = ("clusters", "misfit", "distinct", "groups", "rows")
    contents = {name: getattr(front, name) for name in names}
    if graph := front.graph:
        measures = {"sigma2": graph.sigma2, "rows": graph.rows}
        by_level = {"groups": front.anchor_groups, "depth": front.depths}
        contents["anchors"] = vars(graph.anchors) | measures | by_level
    return contents


def front_from(stored: dict[str, Any], base: BaseModel) -> Front:
    if not (found := stored.pop("anchors", None)):
        return Front(**stored)
    if not isinstance(base, MixtureModel):
        raise ValueError("it has anchors but no mixture")
    anchors = Anchors(found["centers"], found["starts"])
    graph = GraphModel.undivided(anchors, found["sigma2"], found["rows"], base)
    return Front(**stored, graph=graph, anchor_groups=found["groups"], depths=found["depth"])
