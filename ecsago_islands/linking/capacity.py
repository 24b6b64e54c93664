"""How large the anchor graph is: it follows the count of clusters that it must hold."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from .. import graph_tuning
from ..config import Config
from .hierarchy import Linked


@dataclass(frozen=True)
class Capacity:
    anchors: int  # in a set
    all_rows: int

    @property
    def rows(self) -> int:
        return min(
            self.all_rows, graph_tuning.GRAPH_ROWS * self.anchors // graph_tuning.MAX_ANCHORS
        )

    @property
    def judged(self) -> int:
        return int(graph_tuning.JUDGED_ROWS * self._growth)

    @property
    def resolutions(self) -> ndarray:
        return 2 ** np.arange(-5, 6.25 + np.log2(self._growth), 0.5)

    @property
    def _growth(self) -> float:
        return max(self.anchors / graph_tuning.MAX_ANCHORS, 1)


def first_capacity(linked: Linked, expected: int, rows: int, config: Config) -> Capacity | None:
    k = int(linked.model.cluster.max()) + 1
    if linked.final:
        return Capacity(max(256, 4 * k), rows) if k <= 256 else None
    return Capacity(max(1024, 4 * expected), rows)
