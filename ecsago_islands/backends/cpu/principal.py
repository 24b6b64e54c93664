"""Rows onto principal axes. Unlike BLAS, these loops round a row alike wherever it is."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from ...utils.jit import kernel


@dataclass(frozen=True)
class CpuProjector:
    """Gives ((row - mean) * factor) @ axes, in float64."""

    mean: ndarray
    factor: ndarray
    axes: ndarray  # float32, (columns, components)

    def dense(self, block: ndarray) -> ndarray:
        """`block` has native floats in C order."""
        out = np.zeros((len(block), self.axes.shape[1]))
        _dense(block, self.mean, self.factor, self.axes, out)
        return out

    def sparse(self, block: Any, zero: ndarray) -> ndarray:
        """`block` is CSR, and `zero` is where a row of zeros falls."""
        out = np.tile(zero, (block.shape[0], 1))
        terms = block.data * self.factor[block.indices]
        _sparse(
            terms, block.indices.astype(np.int64), block.indptr.astype(np.int64), self.axes, out
        )
        return out


@kernel
def _dense(block: ndarray, mean: ndarray, factor: ndarray, axes: ndarray, out: ndarray) -> None:
    columns = block.shape[1]
    terms = np.empty(columns)
    for i in range(len(block)):
        for j in range(columns):
            terms[j] = (block[i, j] - mean[j]) * factor[j]
        for j in range(0, columns - 3, 4):  # four at a time, to spare loads and stores of the sums
            a, b, c, d = terms[j], terms[j + 1], terms[j + 2], terms[j + 3]
            for k in range(out.shape[1]):
                first = a * axes[j, k] + b * axes[j + 1, k]
                out[i, k] += first + (c * axes[j + 2, k] + d * axes[j + 3, k])
        for j in range(columns - columns % 4, columns):
            for k in range(out.shape[1]):
                out[i, k] += terms[j] * axes[j, k]


@kernel
def _sparse(terms: ndarray, indices: ndarray, indptr: ndarray, axes: ndarray, out: ndarray) -> None:
    for i in range(len(out)):
        for entry in range(indptr[i], indptr[i + 1]):
            term, axis = terms[entry], axes[indices[entry]]
            for k in range(out.shape[1]):
                out[i, k] += term * axis[k]
