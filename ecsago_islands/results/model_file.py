"""The fitted models and their tree, as groups of a result file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..backends.passes import Anchors, Routing, Voters
from ..mixture.model import BaseModel, MixtureModel, NearestModel
from ..mixture.parameters import Mixture
from ..tree.model import Edits, Forks, Tree, TreeAnchors, TreeModel


def model_contents(model: BaseModel) -> dict[str, Any]:
    """The file marks a `NearestModel` by rates of zero."""
    shared = {name: getattr(model, name) for name in ("centers", "sigma2", "fitness", "cluster")}
    shared["fence"] = model.fence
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
    fence = float(stored.get("fence", np.inf))
    if not stored["rate"].any():
        return NearestModel(centers, sigma2, fitness, stored["cluster"], fence)
    variance = 0.5 / stored["rate"]
    mixture = Mixture(
        centers,
        variance,
        counts=fitness * sigma2,
        dimensions=round(sigma2[0] / variance[0]),
        offset=stored["offset"],
        noise_nll=float(stored["background"]),
    )
    return MixtureModel(mixture, stored["cluster"], bool(stored["labels_noise"]), fence)


def tree_contents(model: TreeModel) -> dict[str, Any]:
    """The groups /tree, /descent and any /edits."""
    descent: dict[str, Any] = {**vars(model.forks), "leaf": model.leaf, "owned": model.owned}
    if model.anchors:
        own = dict(vars(model.anchors))
        voters = dict(vars(own.pop("voters")))
        points = dict(vars(voters.pop("anchors")))
        routing = points.pop("routing")
        descent["anchors"] = points | voters | own | ({"routing": vars(routing)} if routing else {})
    return {"tree": vars(model.tree), "descent": descent} | (
        {"edits": vars(model.edits)} if model.edits else {}
    )


def tree_from(groups: Mapping[str, Any], base: BaseModel) -> TreeModel:
    descent, anchors = groups["descent"], None
    if stored := descent.get("anchors"):
        routing = Routing(**stored["routing"]) if "routing" in stored else None
        points = Anchors(stored["centers"], stored["starts"], routing)
        voters = Voters(points, stored["tip"], stored["floor2"], stored["far2"])
        names = "sigma2", "rows", "judging", "ends", "weights"
        anchors = TreeAnchors(voters, *(stored[name] for name in names))
    forks = Forks(descent["parent"], descent["start"])
    edits = Edits(int(stored["level"]), stored["home"]) if (stored := groups.get("edits")) else None
    tree = Tree(**groups["tree"])
    return TreeModel(base, descent["owned"], forks, anchors, descent["leaf"], tree, edits)
