"""Each cluster's most typical rows, found while the rows are labelled.

A row is typical if it lies near its cluster's centre and has a high membership. In a large input,
only some rows of each cluster are candidates.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..backends.device import Backend
from ..mixture.model import Labelling
from ..utils.geometry import squared_norms
from ..utils.jit import kernel

EXEMPLARS = 5
SCRAMBLING = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
WHOLE_VALUES = 1 << 24  # in an input whose rows are all candidates
CANDIDATE_VALUES = 1 << 21  # in the candidates from a larger one
LEAST_CANDIDATES = 32  # expected of a cluster, so that chance never leaves it too few


@dataclass(frozen=True)
class Candidates:
    rows: ndarray  # their numbers in the input
    labels: ndarray
    misfit: ndarray


class Exemplars:
    """Keeps the best of the blocks that it is shown. `centers` are in prepared coordinates."""

    def __init__(self, centers: ndarray, sizes: ndarray) -> None:
        self._centers, self._sizes, columns = centers.astype(np.float32), sizes, centers.shape[1]
        self._each = max(LEAST_CANDIDATES, CANDIDATE_VALUES // (len(sizes) * columns))
        if sizes.sum() * columns <= WHOLE_VALUES:
            self._each = int(sizes.sum())
        self.best = Candidates(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0))

    def add(self, first: int, block: Labelling, usable: Backend, skipped: ndarray) -> None:
        """`usable` holds the block's rows but for those at the places `skipped`."""
        places = drawn_by_cluster(first, block.labels, self._sizes, self._each)
        labels, gaps = block.labels[places], usable.take(places - np.searchsorted(skipped, places))
        gaps -= self._centers[labels]
        misfit = squared_norms(gaps).astype(float) / np.maximum(block.membership[places], 1e-6)
        self.best = _best([self.best, Candidates(first + places, labels, misfit)])


def exemplar_table(found: Iterable[Candidates], clusters: int) -> ndarray:
    """Row numbers of shape (clusters, EXEMPLARS), the most typical first, and -1 for none."""
    best, table = _best(found), np.full((clusters, EXEMPLARS), -1, np.int64)
    table[best.labels, _ranks(best.labels)] = best.rows
    return table


def drawn_by_cluster(first: int, labels: ndarray, sizes: ndarray, each: int) -> ndarray:
    """The places in a block of `labels` of a sample with about `each` rows of every cluster.

    A row's lot depends only on its number, so the sample does not depend on the blocks.
    """
    step = max(1, int(sizes.min()) // each)
    labels, limits = np.ascontiguousarray(labels, np.int32), each * step / np.maximum(sizes, 1e-9)
    return _drawn(first, labels, limits * 2**32, step)


@kernel
def _drawn(first: int, labels: ndarray, limits: ndarray, step: int) -> ndarray:
    """One row of every `step` draws a lot, and is taken if that is under its cluster's limit."""
    places, count, half = np.empty(len(labels) // step + 2, np.int64), 0, np.uint64(32)
    for stratum in range(first // step, -(-(first + len(labels)) // step)):
        lot = np.uint64(stratum + 1)
        for _ in range(2):
            lot *= SCRAMBLING
            lot ^= lot >> half
        place = stratum * step + (np.int64(lot >> half) % step if step > 1 else 0) - first
        if 0 <= place < len(labels) and labels[place] >= 0:
            places[count] = place
            count += int(np.uint32(lot) < limits[labels[place]])
    return places[:count]


def _best(parts: Iterable[Candidates]) -> Candidates:
    """By label and then misfit. Copies of a row come last, as they would show nothing new."""
    rows, labels, misfit = map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True))
    order = np.lexsort((rows, misfit, labels))
    copy = np.append(False, (np.diff(labels[order]) == 0) & (np.diff(misfit[order]) == 0))
    order = order[np.lexsort((copy[: len(order)], labels[order]))]
    order = order[_ranks(labels[order]) < EXEMPLARS]
    return Candidates(rows[order], labels[order], misfit[order])


def _ranks(labels: ndarray) -> ndarray:
    """Each one's place among its equals, in sorted `labels`."""
    return np.arange(len(labels)) - np.searchsorted(labels, labels)
