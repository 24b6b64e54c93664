"""Watches the labels on their way to the result file: scores them, counts them by source, and
draws a bounded sample of the rows.
"""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from ..io.result import Result
from ..mixture.exemplars import drawn_by_cluster
from ..mixture.labelling import Block
from ..preprocess.preparation import SKIPPED
from ..preprocess.table import Table
from .annotations import MOST_CLUSTERS
from .scores import Agreement

DRAWN_ROWS, LEAST_DRAWN_ROWS = 20_000, 2000
EXPRESSION_VALUES = 1 << 27  # of the drawn cells, were their matrix dense
SOURCE_COUNTS = 1 << 21


def is_annotated(table: Table) -> bool:
    """Whether the input holds something that the report shows from a sample of its rows."""
    cells = table.cells and (table.cells.expression or table.cells.umap)
    return bool(table.truth or table.described or table.sources or cells)


class Tally:
    def __init__(self, table: Table, result: Result) -> None:
        self._table, self.agreement = table, Agreement()
        self._sizes = np.append(result.noise, result.sizes)
        genes = len(table.cells.genes) if table.cells else 0
        most = np.clip(EXPRESSION_VALUES // (genes or 1), LEAST_DRAWN_ROWS, DRAWN_ROWS)
        self._each, self._odds = _plan(self._sizes, int(most))
        self._drawn: list[tuple[ndarray, ndarray]] = []
        files = table.sources.rows if table.sources else np.empty(0, int)
        self._starts = np.append(0, np.cumsum(files))
        # Skipped rows, noise, and then each cluster. The last column takes any that do not fit.
        width = min(len(result.sizes), max(SOURCE_COUNTS // len(self._starts), 2)) - SKIPPED
        self.by_source = np.zeros((len(files), width), np.int64)

    def watching(self, blocks: Iterator[Block]) -> Iterator[Block]:
        for first, block in blocks:
            if is_annotated(self._table):
                self._add(first, block.labels)
            yield first, block

    def drawn(self) -> tuple[ndarray, ndarray, ndarray]:
        """The sample's ascending row numbers, its labels, and the rows that each stands for."""
        rows, labels = map(np.concatenate, zip(*self._drawn, strict=True))
        counts = np.bincount(labels + 1, minlength=len(self._sizes))
        weights, rest = self._sizes / np.maximum(counts, 1), slice(1 + MOST_CLUSTERS, None)
        # Small clusters that chance has passed over are made up for by the others.
        weights[rest] *= self._sizes[rest].sum() / max(weights[rest] @ counts[rest], 1)
        weights = np.maximum(weights[labels + 1], 1)
        order = np.argsort(rows)
        return rows[order], labels[order], weights[order]

    def _add(self, first: int, labels: ndarray) -> None:
        stop = first + len(labels)
        if self._table.truth:
            self.agreement.add(self._table.truth(first, stop), labels)
        places = drawn_by_cluster(first, labels + 1, self._odds, self._each)
        self._drawn.append((first + places, labels[places]))
        edges, width = self._starts.clip(first, stop) - first, self.by_source.shape[1]
        for source in np.flatnonzero(np.diff(edges)):
            columns = np.minimum(labels[edges[source] : edges[source + 1]] - SKIPPED, width - 1)
            self.by_source[source] += np.bincount(columns, minlength=width)


def _plan(sizes: ndarray, total: int) -> tuple[int, ndarray]:
    """A row of group k, which is the noise or a cluster, is drawn with chance each / odds[k].

    Of very many clusters, those that the page describes get half of the `total`.
    """
    shown, rest = sizes[: 1 + MOST_CLUSTERS], sizes[1 + MOST_CLUSTERS :]
    each = max(_even_share(sizes, total), _even_share(shown, total // 2))
    odds = np.where(sizes > 0, sizes, sizes.max()).astype(float)  # 0 would visit every row
    if len(rest):
        left = total - np.minimum(shown, each).sum()
        odds[len(shown) :] *= each / _even_share(rest, left) * max(1, len(rest) / left)
    return each, odds


def _even_share(sizes: ndarray, total: int) -> int:
    """The most rows to draw of each group, for `total` in all. A smaller group is drawn whole."""
    rising = np.sort(sizes)
    left = total - np.cumsum(rising) + rising
    return max(1, int((left // np.arange(len(sizes), 0, -1)).max()))
