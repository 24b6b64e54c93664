"""Checks the arrays of a stored file against a table of their types, shapes and ranges."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from .checksums import flattened

LARGEST = float(np.finfo(float).max)
TINIEST = float(np.finfo(float).smallest_subnormal)
_TYPES = {"real": "fi", "whole": "i", "flag": "b", "text": "O"}
FLOAT32 = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Rule:
    type: str  # one of _TYPES
    axes: str = ""  # their names. All axes of one name have one length, or none after a "?"
    low: float = -LARGEST
    high: float = LARGEST


def require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def check_arrays(
    contents: Mapping[str, Any], rules: Mapping[str, Rule], **known: int
) -> dict[str, int]:
    """Raises ValueError at the first array that breaks its rule. Returns each axis's length."""
    arrays, lengths = dict(flattened(contents)), dict(known)
    for name, rule in rules.items():
        require(name in arrays, f"it lacks {name}")
        array, axes = np.asarray(arrays[name]), rule.axes.split()
        usual = array.dtype.isnative and array.dtype.itemsize <= 8
        require(usual and array.dtype.kind in _TYPES[rule.type], f"{name} is of type {array.dtype}")
        fits = array.ndim == len(axes) and all(
            (axis.endswith("?") and not length)
            or lengths.setdefault(axis.rstrip("?"), length) == length
            for axis, length in zip(axes, array.shape, strict=True)
        )
        require(fits, f"{name} has shape {array.shape}, which does not fit the rest")
        if array.size and rule.type in ("real", "whole"):
            within = rule.low <= float(array.min()) and float(array.max()) <= rule.high
            require(within, f"{name} holds impossible values")
    return lengths


def is_numbered(clusters: ndarray) -> bool:
    """From 0, without gaps."""
    within = clusters.min() == 0 and clusters.max() < len(clusters)
    return bool(within and np.bincount(clusters).all())
