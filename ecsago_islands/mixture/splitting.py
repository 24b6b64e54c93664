"""Splits components that cover several clusters.

In many columns, a row of a loose cluster lies nearer to a tight cluster's rows than to those of
its own. No ball then settles in it, and EM may stretch one component over several such clusters.
"""

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.passes import Passes
from .em import em_step
from .parameters import Mixture
from .pruning import MIN_COUNT, merging_loss

SPLIT_DIMENSIONS = 16  # in more, balls miss loose clusters, so components are tried as two
SPLIT_EM_ROUNDS = 3  # each turns the two halves further towards the long axis of their rows
MAX_SPLITS = 16  # rounds of splitting; each at most doubles the components


def split(
    rows: Passes, mixture: Mixture, penalty: float, rng: Generator, compact: bool = False
) -> Mixture:
    """Try every component as two, and keep the pairs that `prune` would not merge again.

    Among `compact` clusters only halves that share no row count, and a component is tried once.
    """
    if mixture.dimensions <= SPLIT_DIMENSIONS:
        return mixture
    whole = 0  # the first components, which are not tried
    for _ in range(MAX_SPLITS):
        size, tried = len(mixture), np.arange(whole, len(mixture))
        halves = _halved(mixture, tried, rng)
        for _ in range(SPLIT_EM_ROUNDS):
            halves, overlap = em_step(rows, halves)

        twins = tried + len(tried)
        paired = (overlap.second == overlap.first + len(tried)) & (overlap.first < size)
        entropy = np.bincount(overlap.first[paired], overlap.entropy[paired], size)[tried]
        kept = merging_loss(halves, tried, twins, entropy) >= penalty
        kept &= np.minimum(halves.counts[tried], halves.counts[twins]) >= MIN_COUNT
        kept &= entropy == 0 if compact else True
        if not kept.any():
            break
        unchanged = mixture.subset(np.setdiff1d(np.arange(size), tried[kept]))
        parts = halves.subset(np.append(tried[kept], twins[kept]))
        mixture, whole = em_step(rows, unchanged.joined(parts))[0], len(unchanged) * compact
    return mixture


def _halved(mixture: Mixture, tried: ndarray, rng: Generator) -> Mixture:
    """The last components, `tried`, take a random step, and gain twins on the other side."""
    step = rng.standard_normal((len(tried), mixture.centers.shape[1]), np.float32)
    step *= mixture.noise_box > 0
    step *= np.sqrt(mixture.variance[tried] / mixture.dimensions)[:, None]
    both = mixture.subset(np.append(np.arange(len(mixture)), tried))
    both.centers[tried[0] : len(mixture)] += step
    both.centers[len(mixture) :] -= step
    both.counts[tried[0] :] /= 2
    return both.updated()
