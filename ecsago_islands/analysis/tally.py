"""Watches the rows' labels on their way to the result file: scores them, notes the strangest, and
draws a bounded sample from all over the tree.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy import ndarray

from ..readers.table.record import Table
from ..results.record import Result
from ..tree.exemplars import drawn_by_cluster
from ..tree.labelling import Block
from .scores import Agreement

DRAWN_ROWS, MOST_DRAWN_ROWS, LEAST_DRAWN_ROWS = 20_000, 100_000, 4000
OF_A_CLUSTER, OF_A_BRANCH = 10, 20  # drawn rows, as far as those limits allow
EXPRESSION_VALUES = 1 << 27  # of the drawn cells, were their matrix dense
VISITED_ROWS = 1 << 21  # by the draw, where it only gives exemplars
STRANGEST_ROWS = 100


def is_annotated(table: Table) -> bool:
    """Whether the input holds something that is shown from the drawn rows."""
    cells = table.cells and (table.cells.expression or table.cells.umap)
    return bool(table.truth or table.described or cells)


class Tally:
    def __init__(self, result: Result, table: Table | None = None) -> None:
        self._truth, self._agreement = table and table.truth, Agreement()
        tree, clusters = result.tree_model("this").tree, len(result.sizes)
        total, stride = LEAST_DRAWN_ROWS, result.rows // VISITED_ROWS
        if table and is_annotated(table):
            room = EXPRESSION_VALUES // max(len(table.cells.genes) if table.cells else 0, 1)
            total = min(max(OF_A_CLUSTER * clusters, DRAWN_ROWS), MOST_DRAWN_ROWS, room)
            total, stride = max(total, LEAST_DRAWN_ROWS // 2), 0
        branches = tree.cut(min(max(clusters, total // OF_A_BRANCH), len(tree.parent) // 2 + 1))
        # The strata are the noise and the branches. Each array of them starts with the noise.
        self._sizes = np.append(result.noise, tree.size[branches.clusters])
        self._stratum, self._each = np.append(0, branches.label + 1), even_share(self._sizes, total)
        odds = np.where(self._sizes, self._sizes, result.rows) * max(1, len(self._sizes) / total)
        self._odds = np.maximum(odds, self._each * stride)[self._stratum]
        self._drawn: list[tuple[ndarray, ...]] = []
        self._strangest = np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.float32)

    def watching(self, blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            self.add(block)
            yield block

    def add(self, block: Block) -> None:
        first, (labels, _, leaves, scores) = block[0], block[1].arrays().values()
        if self._truth:
            self._agreement.add(self._truth(first, first + len(labels)), labels)
        places = drawn_by_cluster(first, leaves + 1, self._odds, self._each)
        if not len(places) and not first:  # so that no draw is empty
            places = np.flatnonzero(leaves >= -1)[:1]
        self._drawn.append((first + places, leaves[places], scores[places]))

        best = self._strangest[-1]
        least = best[-1] if len(best) == STRANGEST_ROWS else 0
        places = np.flatnonzero(scores >= max(least, 1e-30))
        if len(places) > STRANGEST_ROWS:
            places = places[
                scores[places] >= np.partition(scores[places], -STRANGEST_ROWS)[-STRANGEST_ROWS]
            ]
        found = first + places, leaves[places], scores[places]
        rows, leaves, scores = (np.append(self._strangest[i], found[i]) for i in range(3))
        order = np.lexsort((rows, -scores))[:STRANGEST_ROWS]
        self._strangest = rows[order], leaves[order], scores[order]

    def annotations(self) -> dict[str, Any]:
        """Once all blocks are in."""
        names = "rows", "leaves", "scores"
        arrays = list(map(np.concatenate, zip(*self._drawn, strict=True)))
        drawn = {name: a[np.argsort(arrays[0])] for name, a in zip(names, arrays, strict=True)}
        strata = self._stratum[drawn["leaves"] + 1]
        drawn["weights"] = np.maximum(self._sizes[strata] / np.bincount(strata)[strata], 1)
        notes: dict[str, Any] = {"drawn": drawn}
        notes["strangest"] = dict(zip(names, self._strangest, strict=True))
        if self._agreement.pairs:
            notes["scores"] = np.array(self._agreement.scores())
        return notes


def even_share(sizes: ndarray, total: int) -> int:
    """The most rows to draw of each group, for `total` in all. A smaller group is drawn whole."""
    rising = np.sort(sizes)
    left = total - np.cumsum(rising) + rising
    return max(1, int((left // np.arange(len(sizes), 0, -1)).max()))
