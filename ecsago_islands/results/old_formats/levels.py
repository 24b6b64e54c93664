"""The levels of result formats 1 to 3, which have no tree. They label as they did then."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray

from ...backends.cpu.anchors import vote
from ...backends.passes import Anchors, Passes
from ...mixture.model import NOISE, BaseModel, Labelling, MixtureModel, Model
from ...tree.levels import Levels


@dataclass(frozen=True)
class GraphModel:
    """At a level of the anchor graph. Its prototypes are the anchors, which vote."""

    anchors: Anchors
    sigma2: ndarray
    rows: ndarray  # each anchor's part of the rows, as estimated from the graph's
    cluster: ndarray  # (anchors,) int32
    depth: ndarray  # of each anchor in its cluster: 1 far inside, and less towards a border
    base: MixtureModel  # says which rows are noise

    @property
    def centers(self) -> ndarray:
        return self.anchors.centers

    @property
    def fitness(self) -> ndarray:
        return np.divide(self.rows, self.sigma2, np.zeros(len(self.rows)), where=self.sigma2 > 0)

    def label(self, rows: Passes) -> Labelling:
        nearest, weights = rows.anchor_weights(self.anchors)
        labels, depth = vote(nearest, weights, self.cluster), self.depth.astype(np.float32)
        counted = (self.cluster[nearest] == labels[:, None]) * weights * depth[nearest]
        owner, signal = rows.mixture_owners(self.base.mixture, np.zeros_like(self.base.cluster))
        if self.base.labels_noise:
            labels[owner < 0] = NOISE
        return Labelling(labels, np.minimum(counted.sum(axis=1) / self.anchors.sets, 1) * signal)


@dataclass(frozen=True)
class OldLevels(Levels):
    """The coarse levels group the base model's prototypes, and the finer ones the graph's anchors.

    A level's row is -1 in the table that it does not use. The levels need not nest.
    """

    groups: ndarray  # (levels, prototypes) int32
    rows: ndarray  # (prototypes,) that each owns
    anchors: dict[str, ndarray] | None = None  # as they are stored

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "OldLevels":
        return cls(**stored, rival=0)

    def stored(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name != "rival" and value is not None
        }

    @property
    def voters(self) -> Anchors | None:
        return Anchors(self.anchors["centers"], self.anchors["starts"]) if self.anchors else None

    def level(self, base: BaseModel, clusters: int) -> tuple[Model, ndarray]:
        """The model at the level with so many clusters, and its prototypes' rows."""
        level = self.clusters.tolist().index(clusters)
        if self.groups[level, 0] >= 0:
            return replace(base, cluster=self.groups[level]), self.rows
        if not (self.anchors and self.voters and isinstance(base, MixtureModel)):
            raise ValueError("it has anchors but no mixture")
        found, rows = self.anchors, self.anchors["rows"]
        voting = found["groups"][level].astype(np.int32), found["depth"][level]
        return GraphModel(self.voters, found["sigma2"], rows, *voting, base), rows
