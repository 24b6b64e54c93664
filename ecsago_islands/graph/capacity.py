"""How large the anchor graph is. It follows the count of clusters that it must hold."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from .. import sizing
from .anchors import ANCHORS_PER_CLUSTER, ROWS_PER_ANCHOR

USUAL_ANCHORS = 1024  # in a set; for up to a few hundred clusters, more gain little
MIN_ANCHORS = 256  # where the mixture's clusters stand, and the graph only splits them
EVEN_PER_NICHE = 0.5  # anchors; they part the large classes that lie close and share a niche
MAX_ANCHORS = 1 << 14  # bounds the time, which grows as their square
RESOLUTIONS = 1 / 32, 64  # the least and the greatest; the best lie from 1/16 to 32
JUDGED_ROWS = 4096  # on which agreement and silhouettes are measured


@dataclass(frozen=True)
class Capacity:
    anchors: int  # in a set, if there are rows enough
    all_rows: int
    least_rows: int = 0
    added: int = 0  # to a set by the niches, which bring their own rows

    @property
    def rows(self) -> int:
        """That are drawn evenly."""
        wanted = round(sizing.GRAPH_ROWS * self.anchors / USUAL_ANCHORS)
        return min(self.all_rows, max(wanted, self.least_rows))

    @property
    def judged(self) -> int:
        return round(JUDGED_ROWS * max(self._growth, 1))

    @property
    def resolutions(self) -> ndarray:
        """A level's count rises about as its resolution, so a larger graph needs higher ones."""
        coarsest, finest = np.log2(RESOLUTIONS)
        return 2 ** np.arange(coarsest, finest + np.log2(max(self._growth, 1)) + 0.25, 0.5)

    def is_crowded(self, clusters: int) -> bool:
        return ANCHORS_PER_CLUSTER * clusters > self.anchors

    def grown(self, clusters: int) -> "Capacity | None":
        """If so many clusters crowd this one, room for twice as many, since crowding hides some."""
        most = min(MAX_ANCHORS, self.all_rows // ROWS_PER_ANCHOR)
        larger = min(2 * ANCHORS_PER_CLUSTER * clusters, most)
        return (
            replace(self, anchors=larger)
            if self.is_crowded(clusters) and larger > self.anchors
            else None
        )

    @property
    def _growth(self) -> float:
        return (self.anchors + self.added) / USUAL_ANCHORS


def capacity_for(count: int, shape: tuple[int, int], found: bool) -> Capacity:
    """For so many clusters that are `found` already, where a small graph does, or else niches."""
    least, each = (MIN_ANCHORS, ANCHORS_PER_CLUSTER) if found else (USUAL_ANCHORS, EVEN_PER_NICHE)
    anchors = max(least, round(each * count))
    rows = 0 if found else sizing.first_graph_rows(shape[1])
    return Capacity(min(anchors, MAX_ANCHORS), shape[0], rows)
