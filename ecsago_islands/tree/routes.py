"""The route that a run takes to its default clusters."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
from numpy import ndarray

from ..mixture.model import BaseModel


class Route(StrEnum):
    VALLEYS = "valleys"  # the mixture's clusters, on rows that are low-dimensional or very few
    ROUND = "round"  # the mixture's clusters, which are round or far apart
    GRAPH = "graph"  # the anchor graph's communities
    CLOUD = "cloud"  # those are no better than a Gaussian's, so only gaps part the rows
    THESIS = "thesis"  # that preset's prototypes


@dataclass(frozen=True)
class Linked:
    """The base model: the clusters that the prototypes make by themselves. They are the tree's
    regions. On the graph's route there is one, beside any duplicates.
    """

    model: BaseModel
    owned: ndarray  # each prototype's rows
    route: str
    isolated: ndarray = field(
        default_factory=lambda: np.empty(0, np.int32)
    )  # duplicates, far clusters

    @property
    def regions(self) -> int:
        return int(self.model.cluster.max()) + 1

    @property
    def judged_by_anchors(self) -> ndarray:
        """Whether each region is one whose shape the mixture does not know."""
        unknown = self.route in (Route.GRAPH, Route.CLOUD)
        return unknown & ~np.isin(np.arange(self.regions), self.isolated)
