"""The usable rows of a table, which are prepared as a backend copies them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from ..backends.device import Device
from ..readers.table.record import Table
from ..readers.table.stored import Values, on_gpu, stretch, to_host
from .blocks import extent_of
from .preparation import Preparation


@dataclass(frozen=True)
class Prepared:
    """Usable rows. They are prepared as a backend copies them, and never held here."""

    first: int  # the input's row with which `values` starts
    values: Values  # as features
    skipped: ndarray  # those of its rows with a missing or infinite value, ascending
    preparation: Preparation
    on_gpu: bool

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values) - len(self.skipped), self.values.shape[1]

    def fill(self, start: int, out: ndarray) -> None:
        ends = np.array([start, start + len(out) - 1])
        before = np.searchsorted(self._usable_before, ends, "right")
        first, last = ends + before
        block = self.values[int(first) : int(last) + 1]
        if before[0] < before[1]:
            block = block[np.delete(np.arange(len(block)), self.skipped[slice(*before)] - first)]
        self.preparation.write(block, out)

    def gaps(self, start: int, stop: int) -> tuple[int, ndarray]:
        """Where usable rows start:stop begin in the input, and how many of them come before each
        skipped row there. Skipped rows go with the usable row before them, if there is one.
        """
        low, high = np.searchsorted(self._usable_before, [start or -1, stop], "right")
        return self.first + start + int(low), self._usable_before[low:high] - start

    def stretch(self, start: int, stop: int) -> "Prepared":
        """Those of the usable rows, with the skipped ones that go with them."""
        first, gaps = self.gaps(start, stop)
        offset = first - self.first
        values = stretch(self.values, offset, offset + stop - start + len(gaps))
        return Prepared(first, values, gaps + np.arange(len(gaps)), self.preparation, self.on_gpu)

    @cached_property
    def _usable_before(self) -> ndarray:
        return self.skipped - np.arange(len(self.skipped))


def colocate(table: Table, device: Device) -> tuple[Table, Device]:
    """Rows on a GPU are worked on there, unless the backend is the CPU."""
    values: Any = table.values
    if on_gpu(values) and device.backend == "cuda":
        return table, replace(device, gpu=values.device.id)
    return replace(table, values=to_host(values)), device


def prepare(
    preparation: Preparation, table: Table, threads: int, gpu: int | None = None
) -> Prepared:
    """Treat new rows as the training rows were treated."""
    features = preparation.features(table.values, gpu)
    skipped = extent_of(features, threads).skipped
    return Prepared(0, features, skipped, preparation, on_gpu(table.values))
