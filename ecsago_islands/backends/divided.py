"""Passes over rows that are held in parts: the same passes, plus an addition."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy import ndarray

from .passes import BallSums, Contacts, Mixture, MixtureSums, Moments, Projections

# Runs the named pass with the given arguments, and gives each part's answer in order.
Each = Callable[..., Iterable[Any]]


@dataclass(frozen=True)
class DividedCells:
    each: Each

    def scatter(self) -> ndarray:
        return reduce(np.add, self.each("scatter"))

    def histograms(self, projections: Projections) -> ndarray:
        return reduce(np.add, self.each("histograms", projections))


class DividedPasses:
    """A subclass says where the parts are, and adds `cells`."""

    def __init__(self, shape: tuple[int, int], each: Each) -> None:
        self.shape, self.each = shape, each

    def ball_sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        parts = self.each("ball_sums", centers, radii2)
        return reduce(lambda a, b: BallSums(a.count + b.count, a.d2 + b.d2), parts)

    def ball_ladders(self, centers: ndarray, tops: ndarray) -> ndarray:
        return reduce(np.add, self.each("ball_ladders", centers, tops))

    def ball_pulls(self, centers: ndarray, radii2: ndarray) -> ndarray:
        return reduce(np.add, self.each("ball_pulls", centers, radii2))

    def cheapest(self, mixture: Mixture) -> tuple[ndarray, ndarray]:
        return end_to_end(self.each("cheapest", mixture))

    def nearest_moments(self, centers: ndarray, sigma2: ndarray) -> Moments:
        parts = self.each("nearest_moments", centers, sigma2)
        return Moments(reduce(np.add, (part.sums for part in parts)))

    def mixture_sums(self, mixture: Mixture) -> MixtureSums:
        size = len(mixture.centers) + 1
        sums, stray, table = np.zeros((size - 1, self.shape[1] + 2)), 0.0, np.zeros((2, size, size))
        for part in self.each("mixture_sums", mixture):
            sums += part.moments.sums
            stray += part.stray
            contacts = part.contacts
            table[:, contacts.first, contacts.second] += contacts.rows, contacts.entropy
        first, second = np.nonzero(table.any(axis=0))
        return MixtureSums(Moments(sums), stray, Contacts(first, second, *table[:, first, second]))

    def owner_counts(self, mixture: Mixture) -> ndarray:
        return reduce(np.add, self.each("owner_counts", mixture))


def end_to_end(parts: Iterable[tuple[ndarray, ndarray]]) -> tuple[ndarray, ndarray]:
    """Two values per row, from those of each part."""
    owners, values = zip(*parts, strict=True)
    return np.concatenate(owners), np.concatenate(values)
