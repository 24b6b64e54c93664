"""A fitted model as the group /preparation/model of a result file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..mixture.model import MixtureModel, Model, NearestModel
from ..mixture.parameters import Mixture


def model_contents(model: Model) -> dict[str, Any]:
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


def model_from(stored: Mapping[str, Any]) -> Model:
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
