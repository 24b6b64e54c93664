"""The front as it is stored: one grouping of the prototypes for each count of clusters."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ...utils.errors import InputError
from .groupings import scored
from .parts import Parts

DISTINCT = 3.0  # the step to a distinct level gains this many times as much as any later one
MOST_DISTINCT = 5
LISTED = 16  # a longer stretch of levels is given by its ends


@dataclass(frozen=True)
class Front:
    clusters: ndarray  # (levels,) rising
    misfit: ndarray  # (levels,) falling from 1
    distinct: ndarray  # (levels,) bool
    groups: ndarray  # (levels, prototypes) int32: each prototype's cluster, by falling size
    rows: ndarray  # (prototypes,)

    def grouping(self, clusters: int) -> ndarray:
        """Each prototype's cluster, at the level that has so many."""
        if clusters not in self.clusters:
            raise InputError(
                f"the front has no level of {clusters} clusters; its levels are {self.describe()}"
            )
        return self.groups[np.searchsorted(self.clusters, clusters)]

    def describe(self) -> str:
        stretches = np.split(self.clusters, np.flatnonzero(np.diff(self.clusters) > 1) + 1)
        levels = (_listed(s) if len(s) <= LISTED else f"{s[0]} to {s[-1]}" for s in stretches)
        return f"{', '.join(levels)} (most distinct: {_listed(self.clusters[self.distinct])})"


def make_front(groupings: ndarray, parts: Parts, part: ndarray, owned: ndarray) -> Front:
    """Of `groupings`, which rise in count, those that fit better than every coarser one."""
    clusters, misfit = scored(groupings, parts).objectives.T
    kept = np.append(True, misfit[1:] < np.minimum.accumulate(misfit)[:-1])
    clusters, misfit = clusters[kept].astype(np.int32), misfit[kept]
    groups = np.array([_by_size(names[part], owned) for names in groupings[kept]], np.int32)
    return Front(clusters, misfit, distinct_levels(clusters, misfit, parts), groups, owned)


def distinct_levels(clusters: ndarray, misfit: ndarray, parts: Parts) -> ndarray:
    """The sharpest bends of the front."""
    gains = np.append(-np.diff(misfit) / np.diff(clusters), parts.grain)
    finer = np.maximum.accumulate(gains[::-1])[::-1]
    bend = np.append(0, gains[:-1] / finer[1:])
    bend[-1] *= parts.separate  # or else the front ends there only for want of finer parts
    place = np.argsort(np.argsort(-bend, kind="stable"))
    return (place == 0) | ((place < MOST_DISTINCT) & (bend >= DISTINCT))


def _listed(counts: ndarray) -> str:
    return ", ".join(map(str, counts))


def _by_size(names: ndarray, owned: ndarray) -> ndarray:
    return np.argsort(np.argsort(-np.bincount(names, owned), kind="stable"))[names]
