"""Points in float16, laid out for the tensor cores as kernels/tiles.cuh describes."""

from typing import Any

import cupy
import numpy as np

from .runtime import WARP, launch, round_up

TILE, BAND, CHUNK_COLUMNS = 128, 16, 32
COLUMNS = range(16, 4097)  # fewer gain little; more would lose too much in the float32 sums


def has_tensor_cores(rows: Any) -> bool:
    """Whether the rows' card has them, and the rows' width suits them."""
    return rows.shape[1] in COLUMNS and int(rows.device.compute_capability) >= 80


def find_greatest(file: str, points: Any) -> Any:
    """The greatest magnitude of any value, on the device. `file` is one that includes tiles.cuh."""
    greatest, threads = cupy.zeros(1, np.float32), min(points.size // 8 + 1, 1 << 18)
    launch(f"{file}:greatest_magnitude", points.shape[1], threads, points, points.size, greatest)
    return greatest


def empty_halves(points: int, columns: int) -> Any:
    return cupy.empty((-(-points // TILE), TILE * round_up(columns, CHUNK_COLUMNS)), np.float16)


def rounding_threads(points: int) -> int:
    return round_up(points, TILE) // BAND * WARP
