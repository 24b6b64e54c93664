"""Balls on the device, as exact.py and tensor.py both score them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from .runtime import nan_padded, round_up, staged


@dataclass(frozen=True)
class Batch(ABC):
    centers: Any
    radii2: Any  # padded with NaN, so that no row lies inside the balls that fill the last group

    @property
    def padded(self) -> int:
        return len(self.radii2)

    @abstractmethod
    def sums(self) -> Any:
        """Counts and sums of d², of shape (2, padded)."""

    def histograms(self, counts: Any) -> None:
        self._launch("radial_histograms", counts)

    @abstractmethod
    def mean_shift(self, steps: Any) -> None:
        """Add to exact sums."""

    @abstractmethod
    def _launch(self, name: str, output: Any) -> None: ...


def upload_balls(centers: ndarray, radii2: ndarray, group: int) -> tuple[Any, Any]:
    """The centres' values and the padded radii, in one transfer."""
    both = cupy.empty(centers.size + round_up(len(radii2), group), np.float32)
    with staged(both) as values:
        values[: centers.size], values[centers.size :] = centers.ravel(), nan_padded(radii2, group)
    return both[: centers.size], both[centers.size :]
