"""The levels of a run as they are stored: one clustering for each of many counts of clusters."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from ...mixture.model import GraphModel, Model, base_of
from ...utils.errors import InputError

LISTED = 16  # a longer run of consecutive levels is given by its ends


@dataclass(frozen=True)
class Front:
    """The coarse levels group the base model's prototypes, and the finer ones the graph's anchors.

    A level's row is -1 in the table that it does not use. Clusters are numbered by falling size.
    """

    clusters: ndarray  # (levels,) rising
    misfit: ndarray  # (levels,) falling from 1
    distinct: ndarray  # (levels,) bool: the marked levels
    groups: ndarray  # (levels, prototypes) int32
    rows: ndarray  # (prototypes,) that each owns
    graph: GraphModel | None = None
    anchor_groups: ndarray | None = None  # (levels, anchors) int16
    depths: ndarray | None = None  # (levels, anchors) float16

    def level(self, model: Model, clusters: int) -> tuple[Model, ndarray]:
        """The run's `model` at the level with so many clusters, and its prototypes' rows."""
        if clusters not in self.clusters:
            raise InputError(
                f"the front has no level of {clusters} clusters; its levels are {self.describe()}"
            )
        level = np.searchsorted(self.clusters, clusters)
        if self.groups[level, 0] >= 0:
            return replace(base_of(model), cluster=self.groups[level]), self.rows
        assert self.graph and self.anchor_groups is not None and self.depths is not None
        cluster = self.anchor_groups[level].astype(np.int32)
        return replace(self.graph, cluster=cluster, depth=self.depths[level]), self.graph.rows

    def describe(self) -> str:
        runs = np.split(self.clusters, np.flatnonzero(np.diff(self.clusters) > 1) + 1)
        levels = (_listed(run) if len(run) <= LISTED else f"{run[0]} to {run[-1]}" for run in runs)
        return f"{', '.join(levels)} (most distinct: {_listed(self.clusters[self.distinct])})"

    def outline(self) -> str:
        """As `describe`, but short however many levels are left out."""
        if np.all(np.diff(self.clusters) == 1):
            return self.describe()
        first, last, marked = self.clusters[0], self.clusters[-1], self.clusters[self.distinct]
        return f"{len(self.clusters)} from {first} to {last} (most distinct: {_listed(marked)})"


def _listed(counts: ndarray) -> str:
    return ", ".join(map(str, counts))
