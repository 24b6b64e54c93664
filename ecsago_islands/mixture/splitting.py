"""Splits components that cover several clusters.

In many columns, a row of a loose cluster lies nearer to a tight cluster's rows than to those of
its own. No ball then settles in it, and EM may stretch one component over several such clusters.
"""

import numpy as np
from numpy.random import Generator

from .. import tuning
from ..backends.passes import Passes
from .em import em_step
from .parameters import Mixture
from .pruning import merging_loss


def split(rows: Passes, mixture: Mixture, penalty: float, rng: Generator) -> Mixture:
    """Try every component as two, and keep the pairs that `prune` would not merge again."""
    if mixture.dimensions <= tuning.SPLIT_DIMENSIONS:
        return mixture
    for _ in range(tuning.MAX_SPLITS):
        size = len(mixture)
        halves = _halved(mixture, rng)
        for _ in range(tuning.SPLIT_EM_ROUNDS):
            halves, overlap = em_step(rows, halves)

        first = np.arange(size)
        paired = (overlap.second == overlap.first + size) & (overlap.first < size)
        entropy = np.bincount(overlap.first[paired], overlap.entropy[paired], size)
        kept = merging_loss(halves, first, first + size, entropy) >= penalty
        kept &= halves.counts.reshape(2, size).min(axis=0) >= tuning.MIN_COUNT
        if not kept.any():
            break
        mixture = em_step(rows, mixture.subset(~kept).joined(halves.subset(np.tile(kept, 2))))[0]
    return mixture


def _halved(mixture: Mixture, rng: Generator) -> Mixture:
    """Component k becomes k and k + len(mixture), a random step to either side of its centre."""
    step = rng.standard_normal(mixture.centers.shape) * (mixture.noise_box > 0)
    step *= np.sqrt(mixture.variance / mixture.dimensions)[:, None]
    return mixture.updated(
        centers=np.vstack([mixture.centers + step, mixture.centers - step]),
        variance=np.tile(mixture.variance, 2),
        counts=np.tile(mixture.counts, 2) / 2,
    )
