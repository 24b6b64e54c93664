"""Finds out whether the rows lie in very many small clusters, and how small those are.

Where the density is smooth, a ball's squared radius grows by a steady factor each time that its
rows double. It jumps where the ball outgrows a cluster.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..backends.passes import Passes, radial_edges
from .fitness import MIN_RADIUS2, bracket_neighbors

MAX_ZOOMS = 2  # into a radial histogram's first bin; each resolves 256 times smaller a d²
FEW_CLUSTERS = 256  # up to this many, a population of 1,024 finds them by itself
COMPACT_CONTRAST = (
    1.35  # smooth rows stay under 1.2, and a lattice with gaps of 5 deviations has 1.4
)
LEAST_GROWTH = 0.01  # of log d²; a radial histogram resolves no less
SMALL_EXCESS = 0.25  # of the jump's height, at the size of the small clusters
MIN_COMPACT_NEIGHBORS = 4  # rows in a ball, where clusters are too small for MIN_NEIGHBORS


@dataclass(frozen=True)
class CompactClusters:
    """Sizes are in rows of the sample."""

    typical: float
    small: float  # few clusters have fewer rows
    radius2: float  # around one of its rows, of a ball that holds `small` rows
    contrast: float  # the jump, as a multiple of the steady growth


def find_compact_clusters(sample: Passes, probes: ndarray, guess: float) -> CompactClusters | None:
    """`probes` are random rows of the sample, and `guess` is any squared distance between rows."""
    n_rows = sample.shape[0]
    largest = max(math.sqrt(n_rows), n_rows / FEW_CLUSTERS)
    if 8 * largest > n_rows:
        return None
    counts = 2 ** np.arange(int(math.log2(8 * largest)) + 1)
    log_radii = _log_radii(sample, probes, counts, guess)
    # In even density, log d² of the j-th nearest row rises as 1 + 1/2 + ... + 1/(j - 1).
    growth = np.diff(log_radii) / np.add.reduceat(1 / np.arange(1, counts[-1]), counts[:-1] - 1)
    below, above = np.minimum.accumulate(growth), np.minimum.accumulate(growth[::-1])[::-1]
    contrast = growth / np.maximum(np.maximum(below, above), LEAST_GROWTH)
    peak = int(contrast.argmax())
    if contrast[peak] < COMPACT_CONTRAST:
        return None
    excess = np.maximum(contrast - 1, 0)
    typical = math.sqrt(2) * 2 ** np.average(np.arange(len(excess)), weights=excess**2)
    first = int(np.argmax(excess >= SMALL_EXCESS * excess[peak]))
    found = CompactClusters(
        typical, float(counts[first]), math.exp(log_radii[first]), contrast[peak]
    )
    return found if typical < largest else None


def _log_radii(sample: Passes, probes: ndarray, counts: ndarray, guess: float) -> ndarray:
    """The mean log of the squared radius that holds each of `counts` rows, beside the probe."""
    each = np.ones(len(probes))
    edges, found = bracket_neighbors(sample, probes, (counts[-1] + 1) * each, guess * each)
    logs, todo = _interpolated(edges, found, counts), np.arange(len(probes))
    for _ in range(MAX_ZOOMS):
        unresolved = (found[:, 0] > 1) & (edges[:, 0] > MIN_RADIUS2)
        if not unresolved.any():
            break
        todo, outer2 = todo[unresolved], edges[unresolved, 0]
        edges, found = radial_edges(outer2), sample.radial_histograms(probes[todo], outer2)
        inside = counts < found.sum(axis=1, keepdims=True)
        logs[todo] = np.where(inside, _interpolated(edges, found, counts), logs[todo])
    return logs.mean(axis=0)


def _interpolated(edges: ndarray, found: ndarray, counts: ndarray) -> ndarray:
    """From radial histograms that count the probe too. Rows are taken to lie evenly in a bin."""
    logs, below = np.log(np.maximum(edges, MIN_RADIUS2)), np.cumsum(found, axis=1)
    bins = (below[:, None, :-1] <= counts[:, None]).sum(axis=2)
    upper, held, total = (np.take_along_axis(a, bins, axis=1) for a in (logs, found, below))
    lower = np.take_along_axis(logs, np.maximum(bins - 1, 0), axis=1)
    return upper - (upper - lower) * np.clip((total - counts - 0.5) / np.maximum(held, 1), 0, 1)
