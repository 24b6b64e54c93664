"""The rows as `duplicates` compares them, and its threshold in their units."""

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy import ndarray

from ..backends.device import Device
from ..preprocess.blocks import as_floats
from ..preprocess.preparation import Preparation
from ..readers.table.record import Table
from ..readers.table.stored import Values
from ..results.record import Result
from ..utils.errors import InputError
from ..utils.jit import kernel

log = logging.getLogger(__name__)

UNIT_LENGTH = 0.02  # how far from 1 a row's length may be, as after float16 or int8
ROUNDING = 2.0**-22  # of unit rows in float32, by which a row and its multiple may differ


@dataclass(frozen=True)
class ComparedRows:
    """After the run's transforms. A row that is not `usable` is zero."""

    features: Values
    how: Preparation
    usable: ndarray
    directions: bool
    on_gpu = False

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.features), self.features.shape[1]

    def fill(self, start: int, out: ndarray) -> None:
        block = self.features[start : start + len(out)]
        if not self.directions:
            self.how.write(block, out)
        elif len(self.how.origin):
            _directions(as_floats(block), self.how.origin, 1 / self.how.spread, out)
        else:
            _directions(as_floats(block), np.zeros(out.shape[1]), np.ones(out.shape[1]), out)
        out[~self.usable[start : start + len(out)]] = 0


def squared_radius(result: Result, similarity: float | None, distance: float | None) -> float:
    how, config = result.preparation, result.config
    if config.components:
        log.warning("rows are compared by their %d components, not in full", config.components)
    if distance is not None:
        if config.metric == "cosine":
            raise InputError("the result compares directions, so give --similarity, not --distance")
        return min(distance / how.unit, 2.0**60) ** 2
    lengths = np.linalg.norm(how.restore_clustered(result.sample_rows.astype(float)), axis=1)
    if config.metric != "cosine" and np.median(np.abs(lengths - 1)) > UNIT_LENGTH:
        raise InputError(
            "the result is Euclidean and its rows are not of unit length, so give --distance; "
            "or cluster with --metric cosine for --similarity"
        )
    assert similarity is not None
    return max(2 * (1 - similarity), ROUNDING**2)


def compared_rows(
    table: Table, result: Result, usable: ndarray, directions: bool, device: Device
) -> ComparedRows:
    """No axis is shortened, as that would change what a distance means."""
    how, none = result.preparation, np.empty(0)
    features = replace(how, axes=none, origin=none).features(table.values, device.gpu_if_used)
    return ComparedRows(features, how, usable, directions)


@partial(kernel, fastmath={"reassoc", "contract"})
def _directions(block: ndarray, origin: ndarray, factor: ndarray, out: ndarray) -> None:
    for i in range(len(block)):
        norm2 = 0.0
        for column in range(block.shape[1]):
            norm2 += ((block[i, column] - origin[column]) * factor[column]) ** 2
        scale = 1 / np.sqrt(norm2) if norm2 > 0 else 0.0
        for column in range(block.shape[1]):
            out[i, column] = (block[i, column] - origin[column]) * factor[column] * scale
