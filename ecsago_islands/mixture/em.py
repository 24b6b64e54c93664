"""Preset auto's MDE refinement: expectation-maximisation (EM) of the mixture, with pruning."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..backends.passes import MixtureSums, OverlapGraph, Passes, as_float32
from ..utils.geometry import squared_norms
from .noise import noise_is_real
from .parameters import Mixture, make_mixture
from .pruning import prune

MIN_VARIANCE = 2.0**-50  # keeps a log-density finite in float32, as prepared rows span about 2^30
EMPTY_COUNT = 1e-6  # stands for zero, whose logarithm would not do
MAX_EM_ROUNDS = 40  # a bound for overlapping components, which converge slowly
FIRST_PRUNING = 2  # the round by which counts and variances come from the rows
FINAL_ROUNDS = 4  # without pruning, so that the last merges settle
CONVERGED = 1e-3  # a mean squared step, in variances, that no longer changes the labels
SETTLED = 1e-3  # of the components; among thousands, a few merge in every round
PRIOR_ROWS = 2.0  # that pull a variance towards its neighbours', so a small one cannot collapse
OWN_PRIOR_WEIGHT = 0.1  # of its own variance among those, so an isolated one keeps it
INITIAL_NOISE_SHARE = 0.1  # EM can shrink the noise, but cannot grow it from nothing
NOISE_CHECK_ROUND = 12  # late enough for the noise to have settled, early enough to start again
HARMLESS_NOISE_SHARE = 0.02  # false noise that took more rows may have hidden a sparse cluster


def initial_mixture(centers: ndarray, sigma2: ndarray, n_rows: int, box: ndarray) -> Mixture:
    """Components of equal count. `sigma2` is each one's mean d², and `box` the columns' widths."""
    noise = INITIAL_NOISE_SHARE
    counts = np.full(len(centers), (1 - noise) * n_rows / len(centers))
    variance = np.maximum(sigma2 / np.count_nonzero(box), MIN_VARIANCE)
    return make_mixture(centers.astype(float), variance, counts, noise * n_rows, box)


def single_component(rows: ndarray, n_rows: int, box: ndarray) -> Mixture:
    """The Gaussian of `rows`, which are some of `n_rows`.

    It stands for clusters of any shape, so only a row twice as far out as any of these is noise.
    """
    mean = rows.mean(axis=0, dtype=float, keepdims=True)
    d2 = squared_norms(rows - as_float32(mean)).astype(float)
    variance = np.array([max(d2.mean() / np.count_nonzero(box), MIN_VARIANCE)])
    mixture = make_mixture(mean, variance, np.array([float(n_rows)]), 0, box)
    return replace(mixture, noise_nll=max(mixture.noise_nll, 4 * d2.max() * mixture.rate[0]))


def fit_em(rows: Passes, initial: Mixture, penalty: float, probes: Passes) -> Mixture:
    """Run EM and `prune` until two rounds in a row change next to nothing.

    A noise component that fails `noise_is_real`, for which `probes` are needed, is removed.
    """
    mixture, still, last_pruning = initial, 0, MAX_EM_ROUNDS - FINAL_ROUNDS
    for round_ in range(1, MAX_EM_ROUNDS + 1):
        before = mixture
        mixture, overlap = em_step(rows, mixture)
        steps = squared_norms(mixture.centers - before.centers) / mixture.variance
        converged = np.average(steps, weights=mixture.counts) < CONVERGED
        if FIRST_PRUNING <= round_ <= last_pruning:
            mixture = prune(mixture, overlap, penalty)
        settled = len(before) - len(mixture) <= SETTLED * len(before)
        still = still + 1 if converged and settled else 0

        check = round_ in (NOISE_CHECK_ROUND, last_pruning) or still == 2 or not len(mixture)
        if mixture.noise_count and check and not noise_is_real(rows, mixture, probes):
            if mixture.noise_count > HARMLESS_NOISE_SHARE * mixture.counts.sum():
                return fit_em(rows, initial.updated(noise_count=0.0), penalty, probes)
            mixture, still = mixture.updated(noise_count=0.0), 0
        if still == 2:
            break
    return mixture


def em_step(rows: Passes, mixture: Mixture) -> tuple[Mixture, OverlapGraph]:
    sums = rows.mixture_sums(mixture)
    return m_step(mixture, sums), sums.overlap


def m_step(mixture: Mixture, sums: MixtureSums) -> Mixture:
    """A component that has no rows stays where it was, with next to no count."""
    moments = sums.moments
    has_rows = moments.weight > EMPTY_COUNT
    counts = np.where(has_rows, moments.weight, EMPTY_COUNT)
    step = moments.shift * (has_rows / counts)[:, None]
    centers, squares = as_float32(mixture.centers) + step, moments.d2 - counts * squared_norms(step)
    variance = np.maximum(squares, 0) / (counts * mixture.dimensions)
    variance = np.maximum(np.where(has_rows, variance, mixture.variance), MIN_VARIANCE)
    prior = _neighbors_variance(variance, sums.overlap)
    variance = (counts * variance + PRIOR_ROWS * prior) / (counts + PRIOR_ROWS)
    noise = float(sums.noise) if mixture.noise_count else 0.0
    return mixture.updated(centers=centers, variance=variance, counts=counts, noise_count=noise)


def _neighbors_variance(variance: ndarray, overlap: OverlapGraph) -> ndarray:
    """The geometric mean over the components that each overlaps with, and over itself."""
    real = overlap.second < len(variance)
    ends = np.concatenate([overlap.first[real], overlap.second[real]])
    others = np.concatenate([overlap.second[real], overlap.first[real]])
    weights, logs = np.tile(overlap.entropy[real], 2), np.log(variance)
    total = np.bincount(ends, weights * logs[others], len(logs)) + OWN_PRIOR_WEIGHT * logs
    return np.exp(total / (np.bincount(ends, weights, len(logs)) + OWN_PRIOR_WEIGHT))
