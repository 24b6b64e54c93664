"""Tests for a valley between two sets of rows. Each works on many pairs at once."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...backends.passes import AXIS_BINS

LEFT, RIGHT = AXIS_BINS // 4, 3 * AXIS_BINS // 4  # the bins on which a histogram puts the two means
COMPACT_GAP = 4.5  # deviations that part two clusters; pieces of one even spread lie under 4 apart


class Valley(NamedTuple):
    """A valley in the density counts if it is both deep and unlikely to be chance."""

    ratio: float  # of its density to the peak's, at most
    z: float  # standard errors between the two, at least


def is_valley(valley: Valley, low: ndarray, high: ndarray, error: ndarray) -> ndarray:
    return (low < valley.ratio * high) & (high - low > valley.z * error)


def dips(counts: ndarray, bandwidth: ndarray, valley: Valley) -> ndarray:
    """Whether each smoothed histogram sinks between the means, against its peaks on both sides."""
    # Bandwidths come in quarter octaves, so that few kernels serve all histograms.
    steps = np.round(4 * np.log2(np.clip(bandwidth, 1, 8)))
    smooth, noise = np.empty(counts.shape), np.empty((len(counts), 1))
    gaps = np.subtract.outer(np.arange(AXIS_BINS), np.arange(AXIS_BINS))
    for step in np.unique(steps):
        weights = np.exp(-0.5 * (gaps / 2 ** (step / 4)) ** 2)
        smooth[steps == step] = counts[steps == step] @ weights
        noise[steps == step] = np.sum(weights[LEFT] ** 2) / np.sum(weights[LEFT])
    left = np.maximum.accumulate(smooth, axis=1)
    right = np.maximum.accumulate(smooth[:, ::-1], axis=1)[:, ::-1]
    low, high = smooth[:, LEFT:RIGHT], np.minimum(left, right)[:, LEFT:RIGHT]
    return np.count_nonzero(is_valley(valley, low, high, np.sqrt((low + high) * noise)), axis=1) > 0


def gaps(counts: ndarray, reach: float, valley: Valley) -> ndarray:
    """Whether each histogram has a nearly empty stretch between the means, however narrow.

    A stretch is compared with wider and wider neighbourhoods on both sides, up to `reach` rows.
    """
    below = np.pad(np.cumsum(counts, axis=1), ((0, 0), (1, 0))).astype(float)
    found = np.zeros(len(counts), bool)
    starts = np.arange(LEFT, RIGHT)
    for width in (2, 3, 4, 6, 8, 12, 16, 24):
        first = starts[: len(starts) - width + 1]
        inside = below[:, first + width] - below[:, first]
        both = np.ones(inside.shape, bool)
        for edge, sign in ((first, -1), (first + width, 1)):
            side = np.zeros(inside.shape, bool)
            for span in (4, 8, 16):
                beside = np.abs(below[:, edge + sign * span] - below[:, edge])
                total, share = inside + beside, width / (width + span)
                excess = _xlog(inside, share) + _xlog(beside, 1 - share)
                excess -= _xlog(total, 1)
                deep = inside / width < valley.ratio * beside / span
                side |= deep & (2 * excess > valley.z**2) & ((beside < reach) | (span == 4))
            both &= side
        found |= both.any(axis=1)
    return found


def _xlog(counts: ndarray, share: float) -> ndarray:
    """count log(count / share), which is 0 for a count of 0."""
    return counts * np.log(np.maximum(counts, 1) / share)
