"""A population is a record of arrays, with one row per individual."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray


@dataclass(frozen=True)
class Population:
    centers: ndarray  # (individuals, columns) float32
    sigma2: ndarray  # (individuals,) float64
    fitness: ndarray  # (individuals,) float64
    neighbors: ndarray  # (individuals,) float64: rows in the ball that it was scored on
    radius2: ndarray  # (individuals,) float64: that ball's squared radius
    rates: ndarray  # (individuals, operators) float64; each row sums to 1

    def __len__(self) -> int:
        return len(self.centers)

    def __getitem__(self, members: ndarray | slice) -> "Population":
        return Population(*(array[members] for array in vars(self).values()))

    def replaced(self, members: ndarray, newcomers: "Population") -> "Population":
        """A copy in which `newcomers` stand in the places of `members`."""
        arrays = {name: array.copy() for name, array in vars(self).items()}
        for name, array in arrays.items():
            array[members] = getattr(newcomers, name)
        return Population(**arrays)

    def split(self, islands: int) -> list["Population"]:
        """The equal parts of a population that holds several islands end to end."""
        size = len(self) // islands
        return [self[start : start + size] for start in range(0, len(self), size)]

    def pack(self) -> ndarray:
        """One float64 row per individual, for the wire. Nothing is rounded."""
        return np.column_stack(list(vars(self).values()))


def unpack(packed: ndarray, columns: int) -> Population:
    centers, scalars, rates = np.split(packed, [columns, columns + 4], axis=1)
    sigma2, fitness, neighbors, radius2 = scalars.T
    return Population(centers.astype(np.float32), sigma2, fitness, neighbors, radius2, rates)


def join(parts: Sequence[Population]) -> Population:
    arrays = zip(*(vars(part).values() for part in parts), strict=True)
    return Population(*(np.concatenate(group) for group in arrays))
