"""Merges the components that add less likelihood than a BIC penalty. It needs no pass."""

import math

import numpy as np
from numpy import ndarray

from ..backends.passes import OverlapGraph
from ..search.fitness import MIN_NEIGHBORS
from ..utils.geometry import squared_norms
from ..utils.pairs import pair_distances2
from .parameters import Mixture, log_likelihood

BIC_FACTOR = 1.5  # plain BIC keeps components that only fit a cluster's shape
MERGED_OVERLAP = 0.1  # of the smaller one's rows; components that share fewer are not one
MIN_COUNT = 3.0  # rows; fewer give no variance


def bic_penalty(dimensions: int, neighbors: float) -> float:
    """The log-likelihood that a component must add, per log of its count.

    The first term is BIC's, for a centre, a variance and a count. A merge also loses likelihood
    that neighbouring components would win back in later rounds. That loss grows with the search's
    neighbour count, and without the second term it would keep one blob in pieces.
    """
    extra = max(neighbors - MIN_NEIGHBORS, 0) / MIN_NEIGHBORS
    return BIC_FACTOR * (dimensions + 2) / 2 + extra


def merging_loss(mixture: Mixture, a: ndarray, b: ndarray, entropy: ndarray) -> ndarray:
    """The log-likelihood that each pair would lose as one component, in the penalty's units."""
    counts, variance, dimensions = mixture.counts, mixture.variance, mixture.dimensions
    joint = counts[a] + counts[b]
    between = counts[a] * counts[b] / joint * pair_distances2(mixture.centers, a, b)
    merged = (counts[a] * variance[a] + counts[b] * variance[b] + between / dimensions) / joint
    own = log_likelihood(counts, variance, dimensions)
    loss = own[a] + own[b] + entropy - log_likelihood(joint, merged, dimensions)
    # By the smaller count, or a large component would absorb small ones too readily.
    return loss / _log_count(np.minimum(counts[a], counts[b]))


def prune(mixture: Mixture, overlap: OverlapGraph, penalty: float) -> Mixture:
    """Merge overlapping pairs, or a component into the noise, where the loss is under `penalty`."""
    noise = len(mixture)  # its number in the overlap graph
    real = overlap.second < noise
    a, b, rows, entropy = (values[real] for values in vars(overlap).values())
    # Every row has a second likeliest component, so most pairs are listed for a stray row or two.
    near = rows + entropy >= MERGED_OVERLAP * np.minimum(mixture.counts[a], mixture.counts[b])
    a, b = a[near], b[near]
    loss = merging_loss(mixture, a, b, entropy[near])
    if mixture.noise_count:
        entropy = np.bincount(overlap.first[~real], overlap.entropy[~real], len(mixture))
        loss = np.append(loss, _loss_as_noise(mixture, entropy))
        a, b = np.append(a, np.arange(len(mixture))), np.append(b, np.full(len(mixture), noise))
    chosen = np.flatnonzero(loss < penalty)
    if not len(chosen) and mixture.counts.min() >= MIN_COUNT:
        return mixture
    chosen = chosen[np.argsort(loss[chosen], kind="stable")]
    return _merged(mixture, *_merge_targets(mixture, a[chosen].tolist(), b[chosen].tolist()))


def _loss_as_noise(mixture: Mixture, entropy: ndarray) -> ndarray:
    counts, noise = mixture.counts, mixture.noise_count
    own = log_likelihood(counts, mixture.variance, mixture.dimensions)
    grown = (noise + counts) * np.log(noise + counts) - noise * math.log(noise)
    return (own + entropy - grown + counts * mixture.log_volume) / _log_count(counts)


def _log_count(counts: ndarray) -> ndarray:
    return np.log(np.maximum(2 * counts, 8))


def _merge_targets(mixture: Mixture, first: list[int], second: list[int]) -> tuple[ndarray, float]:
    """What each component becomes part of, taking the pairs in order, and the noise's new count.

    A merge outdates the losses of its two components, so each merges at most once a round.
    """
    noise, noise_count = len(mixture), mixture.noise_count
    target, merged = np.arange(len(mixture)), set()
    for i, j in zip(first, second, strict=True):
        if i in merged or j in merged:
            continue
        if j == noise:
            noise_count, target[i] = noise_count + mixture.counts[i], noise
            merged.add(i)
        else:
            large, small = (i, j) if mixture.counts[i] >= mixture.counts[j] else (j, i)
            target[small] = large
            merged |= {i, j}
    return target, noise_count


def _merged(mixture: Mixture, target: ndarray, noise_count: float) -> Mixture:
    """Each target takes the count, the mean and the variance of its components' rows together."""
    size, dimensions = len(mixture), mixture.dimensions
    moved = np.flatnonzero((target != np.arange(size)) & (target < size))
    to, weight = target[moved], mixture.counts[moved]
    counts = mixture.counts + np.bincount(to, weight, size)
    gap, step = mixture.centers[moved] - mixture.centers[to], np.zeros_like(mixture.centers)
    np.add.at(step, to, gap * (weight / counts[to])[:, None])
    squares = weight * (mixture.variance[moved] + squared_norms(gap) / dimensions)
    variance = (mixture.counts * mixture.variance + np.bincount(to, squares, size)) / counts
    variance -= squared_norms(step) / dimensions
    kept = (target == np.arange(size)) & (counts >= min(MIN_COUNT, counts.max()))
    return mixture.updated(
        centers=(mixture.centers + step)[kept],
        variance=variance[kept],
        counts=counts[kept],
        noise_count=noise_count,
    )
