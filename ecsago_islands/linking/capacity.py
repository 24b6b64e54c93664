"""How large the anchor graph is. It follows the count of clusters that it must hold."""

import logging
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from .. import graph_tuning
from ..config import Config
from .hierarchy import Linked

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Capacity:
    anchors: int  # in a set, if there are rows enough
    all_rows: int

    @property
    def rows(self) -> int:
        return min(self.all_rows, round(graph_tuning.GRAPH_ROWS * self._growth))

    @property
    def judged(self) -> int:
        return round(graph_tuning.JUDGED_ROWS * max(self._growth, 1))

    @property
    def resolutions(self) -> ndarray:
        """A level's count rises about as its resolution, so a larger graph needs higher ones."""
        coarsest, finest = np.log2(graph_tuning.RESOLUTIONS)
        return 2 ** np.arange(coarsest, finest + np.log2(max(self._growth, 1)) + 0.25, 0.5)

    def grown(self, clusters: int) -> "Capacity | None":
        """If so many clusters crowd this one, room for twice as many, since crowding hides some."""
        needed = graph_tuning.ANCHORS_PER_CLUSTER * clusters
        if needed <= self.anchors:
            return None
        if self.anchors >= graph_tuning.MAX_ANCHORS:
            log.warning(
                f"the anchor graph is at its limit of {self.anchors:,} anchors, and there may be "
                "more clusters than it can hold. Take a coarse level with --clusters, and cluster "
                "the rows of each of its clusters by themselves"
            )
        most = min(graph_tuning.MAX_ANCHORS, self.all_rows // graph_tuning.ROWS_PER_ANCHOR)
        larger = min(2 * needed, most)
        return Capacity(larger, self.all_rows) if larger > self.anchors else None

    @property
    def _growth(self) -> float:
        return self.anchors / graph_tuning.USUAL_ANCHORS


def first_capacity(linked: Linked, expected: int, rows: int, config: Config) -> Capacity | None:
    """Where the mixture's clusters are final, the graph only adds finer levels and the stability.
    A small one does for that, and very many clusters get none unless a finer level is asked for.
    """
    each, found = graph_tuning.ANCHORS_PER_CLUSTER, int(linked.model.cluster.max()) + 1
    least, clusters = graph_tuning.USUAL_ANCHORS, max(expected, config.clusters or 0)
    if linked.final:
        asked = config.clusters or round(found * config.resolution)
        if asked <= found and each * found > graph_tuning.USUAL_ANCHORS:
            return None
        least, clusters = graph_tuning.MIN_ANCHORS, max(found, config.clusters or 0)
    return Capacity(min(max(least, each * clusters), graph_tuning.MAX_ANCHORS), rows)
