"""Principal components: fitted to a sample on the host, and then taken of every row.

Sparse rows are centred only within the fit's products, so they stay sparse.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from ..backends.cpu.principal import CpuProjector
from ..parallel.memory_needs import EXTRA_AXES, KEPT_PROJECTIONS
from ..readers.table.sparse import SparseRows, is_sparse, row_values
from ..readers.table.stored import BLOCK_VALUES, StoredRows, Values, on_gpu
from ..utils.axes import leading_axes
from .blocks import as_floats

ITERATIONS = 5
NO_VARIANCE = 1e-13  # of the first component's. One with less is rounding, and is left at zero


@dataclass(frozen=True)
class PrincipalAxes:
    """components = ((value - mean) / spread) @ axes"""

    mean: ndarray
    spread: ndarray
    axes: ndarray  # float32, (columns, components): orthonormal, or zero beyond the sample's rank
    explained: ndarray  # each component's share of the sample's variance

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"PC {number + 1}" for number in range(self.axes.shape[1]))

    def restore(self, points: ndarray) -> ndarray:
        """In the input's columns, without what the components leave out."""
        return points @ self.axes.T * self.spread + self.mean


def fit_axes(
    rows: Any, count: int, spread: ndarray, origin: ndarray | None = None
) -> PrincipalAxes:
    """`rows` are finite float64, dense or CSR, and are overwritten.

    With an `origin`, the axes pass through it instead of the mean, and fit the rows' directions.
    """
    mean = rows.mean(axis=0) if origin is None else origin
    if is_sparse(rows):
        rows.data /= spread[rows.indices]
        values, offset = rows.data, mean / spread
    else:
        rows -= mean
        rows /= spread
        values, offset = rows, np.zeros(len(mean))
    largest = max(values.max(initial=0), -values.min(initial=0), np.abs(offset).max()) or 1
    values /= largest  # so that no square overflows or vanishes
    offset /= largest
    own = rows.power(2).sum(axis=1) if is_sparse(rows) else np.einsum("ij,ij->i", rows, rows)
    norms2 = np.maximum(own - 2 * (rows @ offset) + offset @ offset, 0)
    weights = np.ones(len(norms2))
    if origin is not None:
        weights = np.divide(1, np.sqrt(norms2), out=0 * weights, where=norms2 > 0)

    variances, found = leading_axes(
        rows, count, count + EXTRA_AXES, ITERATIONS, offset, weights[:, None]
    )
    real = np.count_nonzero(variances > NO_VARIANCE * variances[0])
    axes, explained = np.zeros((len(mean), count), np.float32), np.zeros(count)
    signs = np.sign(found[np.abs(found).argmax(axis=0), np.arange(found.shape[1])])
    axes[:, :real] = (found * signs)[:, :real]
    total = max(weights * norms2 @ weights, variances[:real].sum())
    explained[:real] = variances[:real] / (total or 1)
    return PrincipalAxes(mean, spread, axes, explained)


def projected(values: Values, principal: PrincipalAxes, gpu: int | None) -> StoredRows:
    """The rows' components, worked out on that `gpu`, or on the CPU if it is None.

    The preparation reads all rows several times, so the first blocks are kept on the host.
    """
    arrays = principal.mean, 1 / principal.spread, principal.axes
    projector: Any = CpuProjector(*arrays)
    if gpu is not None:
        from ..backends.cuda.principal import CudaProjector

        projector = CudaProjector(*arrays, gpu)
    sparse, width = isinstance(values, SparseRows), principal.axes.shape[1]
    zero = projector.dense(as_floats(np.zeros((1, values.shape[1]))))[0] if sparse else None
    step = max(1, BLOCK_VALUES // max(row_values(values), width))
    most = 0 if on_gpu(values[:1]) else KEPT_PROJECTIONS // (step * width)
    kept: dict[int, ndarray] = {}

    def project(start: int, stop: int) -> ndarray:
        block = values[start:stop]
        return projector.sparse(block, zero) if sparse else projector.dense(as_floats(block))

    def within(first: int, start: int, stop: int) -> ndarray:
        if first not in kept:
            if len(kept) >= most:
                return project(start, stop)
            kept[first] = project(first, first + step)
        return kept[first][start - first : stop - first]

    def read(start: int, stop: int) -> ndarray:
        firsts = range(start - start % step, stop, step)
        return np.concatenate([within(at, max(at, start), min(at + step, stop)) for at in firsts])

    return StoredRows(read, (len(values), width), np.dtype(float))
