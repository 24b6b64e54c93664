"""Warns of a doubtful answer, and says what to try."""

import logging

import numpy as np
from numpy import ndarray

from .. import graph_tuning
from .scores import quick_silhouette, silhouette

log = logging.getLogger(__name__)

CLEARLY_POSITIVE = 0.15  # above this the quick silhouette spares us the exact one
# With fewer rows in the typical cluster, some other cluster's few rows lie nearer by chance.
MIN_JUDGED_CLUSTER = 8


def overall_stability(stability: ndarray, sizes: ndarray) -> float:
    return float(np.average(stability, weights=sizes))


def warn_if_doubtful(
    stability: ndarray | None, sizes: ndarray, rows: ndarray, labels: ndarray
) -> None:
    """`rows` and `labels` are a few thousand of the run's."""
    if (
        stability is not None
        and (mean := overall_stability(stability, sizes)) < graph_tuning.UNSTABLE
    ):
        log.warning(
            "the clusters are unstable (%.2f), so another seed would give other ones. Try another "
            "of the most distinct levels with --clusters, or --scale standard or --metric cosine",
            mean,
        )
    members = labels >= 0
    if len(sizes) < 2 or not members.any():
        return
    if np.median(np.bincount(labels[members])[labels[members]]) < MIN_JUDGED_CLUSTER:
        return
    if quick_silhouette(rows[members], labels[members]) < CLEARLY_POSITIVE and (
        (score := silhouette(rows, labels) or 0) < 0
    ):
        log.warning(
            "the silhouette is negative (%.3f): rows lie nearer to other clusters than to their "
            "own. Unless the clusters are curved, try fewer with --clusters, or --scale standard "
            "or --metric cosine",
            score,
        )
