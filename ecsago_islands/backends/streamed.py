"""Rows that do not fit on the device. Each pass takes them through it, block by block."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from .device import Backend, RowSource
from .groups import group_means
from .loading import RowRange
from .passes import Overlaps
from .searches import Searches


class StreamedBackend(Backend):
    def __init__(
        self, rows: RowSource, load: Callable[[RowSource], Backend], block_rows: int
    ) -> None:
        self.shape = rows.shape[0], rows.shape[1]
        self.rows, self.load, self.block_rows = rows, load, block_rows
        self._resident = load(np.empty((0, rows.shape[1]), np.float32))

    def blocks(self) -> Iterator[Backend]:
        """While the caller works on one block, a thread loads the next."""
        ranges = [
            RowRange(self.rows, start, min(self.block_rows, self.shape[0] - start))
            for start in range(0, self.shape[0], self.block_rows)
        ]
        with ThreadPoolExecutor(1) as loader:
            coming = loader.submit(self.load, ranges[0])
            for following in [*ranges[1:], None]:
                with closing(coming.result()) as block:
                    if following:
                        coming = loader.submit(self.load, following)
                    yield block

    def parts(self) -> Iterator[Backend]:
        for block in self.blocks():
            for part in block.parts():
                yield part
                del part  # or it would keep its block alive while a third is loaded

    def take(self, indices: ndarray) -> ndarray:
        if isinstance(self.rows, ndarray):
            return self.rows.take(indices, axis=0).astype(np.float32, copy=False)
        rows, order = np.empty((len(indices), self.shape[1]), np.float32), np.argsort(indices)
        starts = np.arange(0, self.shape[0], self.block_rows)
        groups = np.split(order, np.searchsorted(indices[order], starts[1:]))
        for block, start, group in zip(self.blocks(), starts, groups, strict=True):
            rows[group] = block.take(indices[group] - start)
        return rows

    def take_many(self, indices: ndarray, threads: int) -> ndarray:
        return self.take(indices)  # each call streams all rows

    def first_near(self, searches: Searches, radius2: float) -> ndarray:
        found = []
        for batch in searches.batches(self.block_rows):
            rows, places = np.unique(np.append(batch.members, batch.queries), return_inverse=True)
            members, queries = np.split(places, [len(batch.members)])
            batch = replace(batch, members=members, queries=queries)
            found.append(self.with_rows(self.take(rows)).first_near(batch, radius2))
        return np.concatenate(found)

    def with_rows(self, rows: ndarray) -> Backend:
        return self._resident.with_rows(rows)

    def stretch(self, start: int, stop: int) -> Backend:
        return StreamedBackend(RowRange(self.rows, start, stop - start), self.load, self.block_rows)

    def group_means(self, group: ndarray, count: int) -> ndarray:
        assert isinstance(self.rows, ndarray)  # as those of `with_rows` are
        return group_means(self.rows, group, count, None)

    def edges(self, overlaps: Overlaps, first: int, last: int) -> csr_array:
        return self._resident.edges(overlaps, first, last)

    def close(self) -> None:
        self._resident.close()

    def each_part(self, name: str, *arguments: Any) -> Iterator[Any]:
        return (getattr(block, name)(*arguments) for block in self.blocks())
