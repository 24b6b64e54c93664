"""Decides what is noise: whether the uniform component is real, and which Gaussians are noise."""

from dataclasses import replace

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.passes import Passes
from ..utils.geometry import squared_norms
from .parameters import Mixture, uniform_width

NOISE_PROBES = 1024  # uniform points, enough to estimate how far true noise would reach
CLEAR_NOISE_MARGIN = 3.0  # in log-density: a row this much likelier as noise is no cluster's tail
MIN_CLEAR_NOISE = 5  # fewer such rows are outliers, and no background
MIN_NOISE_REACH = 0.75  # of the far rows that uniform noise would have; tails have far fewer
BROAD_NOISE_OFFSET = 3.0  # deviations within which a wide component lies over the other rows
BROAD_NOISE_RATIO = 1.5  # of its variance to theirs; a mode's chance pieces are nearly as wide


def uniform_probes(low: ndarray, high: ndarray, rng: Generator) -> ndarray:
    """Points drawn evenly from the rows' bounding box, which show what true noise would be like."""
    draws = rng.random((NOISE_PROBES, len(low)), np.float32)
    return (low + draws * (high - low)).astype(np.float32)


def noise_is_real(rows: Passes, mixture: Mixture, probes: Passes) -> bool:
    """Whether about as many rows lie far from all components as uniform noise would put there.

    The noise component also collects the tails of clusters, but those keep near the components.
    """
    if not len(mixture):
        return False
    row_nll, probe_nll = rows.assign(mixture)[1], probes.assign(mixture)[1]
    clear = mixture.noise_nll + CLEAR_NOISE_MARGIN
    levels = np.maximum(np.quantile(probe_nll, [0, 0.5, 0.75, 0.9]), clear)[:, None]
    seen = (row_nll > levels).sum(axis=1)
    needed = MIN_NOISE_REACH * mixture.noise_count * (probe_nll > levels).mean(axis=1)
    enough = seen >= needed - np.sqrt(needed)  # less a Poisson deviation
    return bool(seen[0] >= max(MIN_CLEAR_NOISE, needed[0]) and enough.all())


def without_broad_noise(mixture: Mixture) -> Mixture | None:
    """Turn into noise the components that lie over all other rows and are wider than those
    together. Returns None if there is none.

    EM fits such a component to noise that does not fill the rows' box. Left in, it would be a
    cluster, or a bridge between the clusters that lie within it.
    """
    widest_first, count = np.argsort(-mixture.variance, kind="stable"), 0
    while count < len(mixture) - 2 and _first_covers_others(mixture.subset(widest_first[count:])):
        count += 1
    if not count:
        return None
    broad = mixture.subset(widest_first[:count])
    return mixture.subset(np.sort(widest_first[count:])).updated(
        noise_count=mixture.noise_count + broad.counts.sum(),
        noise_box=uniform_width(broad.typical_variance) * (mixture.noise_box > 0),
    )


def with_components(mixture: Mixture, centers: ndarray, sigma2: ndarray) -> Mixture:
    """With more components, each as heavy as any. The others and the noise keep their densities."""
    counts = np.full(len(centers), mixture.counts.max())
    added = replace(mixture, centers=centers, variance=sigma2 / mixture.dimensions, counts=counts)
    joined = mixture.joined(added)
    return replace(joined, noise_nll=mixture.noise_nll + joined.offset[0] - mixture.offset[0])


def _first_covers_others(mixture: Mixture) -> bool:
    centers, counts = mixture.centers[1:], mixture.counts[1:]
    mean = np.average(centers, 0, counts)
    between = squared_norms(centers - mean) / mixture.dimensions
    variance = np.average(mixture.variance[1:] + between, 0, counts)
    offset2 = squared_norms(mixture.centers[0] - mean)
    each = BROAD_NOISE_RATIO * np.average(mixture.variance[1:], 0, counts)
    return bool(mixture.variance[0] > max(variance, each, offset2 / BROAD_NOISE_OFFSET**2))
