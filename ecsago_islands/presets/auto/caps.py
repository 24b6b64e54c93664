"""Warnings for the limits of preset auto that may have shaped its answer."""

import logging

import numpy as np
from numpy import ndarray

from ...mixture.parameters import Mixture
from ...search.count_estimate import MIN_COMPACT_NEIGHBORS

log = logging.getLogger(__name__)

MANY_DROPPED, DROPPED_SHARE = 10, 0.01  # so many small clusters, with such a share, get a warning


def warn_if_crowded(mixture: Mixture, niches: int, capacity: int) -> None:
    if niches >= capacity and 2 * len(mixture) > capacity:
        log.warning(
            f"the search kept only {capacity:,} niches, and the rows need most of them, so there "
            f"may be more clusters than were found. Try --population {4 * capacity}"
        )


def warn_if_undersampled(per_cluster: float, sampled: int, n_rows: int) -> None:
    if sampled < n_rows and per_cluster < 2 * MIN_COMPACT_NEIGHBORS:
        log.warning(
            f"the sample stopped at {sampled:,} rows, about {per_cluster:.0f} of each cluster, so "
            f"some will be missed. --min-cluster-size {per_cluster * n_rows / sampled / 2:.0f} "
            "enlarges it"
        )


def warn_if_many_dropped(mixture: Mixture, cluster: ndarray, n_rows: int, min_size: int) -> None:
    shares = np.bincount(cluster, mixture.counts) / (mixture.counts.sum() + mixture.noise_count)
    small = shares[shares * n_rows < min_size]
    if len(small) >= MANY_DROPPED and small.sum() >= DROPPED_SHARE:
        log.warning(
            f"about {len(small):,} clusters, with {small.sum():.0%} of the rows, have under "
            f"{min_size:,} rows each and are dropped. A lower --min-cluster-size keeps them"
        )
