"""The density at the prototypes and on the edges between them, measured with balls.

Densities are compared by counts in balls of one radius, which needs no dimension.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..backends.passes import RUNGS, Passes
from ..mixture.parameters import Fit
from ..search.fitness import ball_of_mass, climb_ladders

STOPS = (0.3, 0.5, 0.7)  # along an edge
CELL_SHARE = 0.4  # of a prototype's rows, in the ball that its density is compared by
LEAST_PROBE = 12
# A group is long if its spread is this many times its prototypes'; sooner, if it has no peak.
LONG, LONG_IF_FLAT, FLAT = 40.0, 8.0, 2.0
# Shares of a group's rows that lie denser than its peak, its plateau and its foot.
PEAK, PLATEAU, FOOT = 0.15, 0.4, 0.7


@dataclass(frozen=True)
class Relief:
    mass: float  # the usual one
    height: ndarray  # (prototypes,) rises with the density
    saddle: ndarray  # (edges,) the least height on the way
    probe_mass: ndarray  # (prototypes,)
    probe_radius2: ndarray  # (prototypes,)
    path: ndarray  # (edges, stops) the ladders on each edge, its two ends included
    rungs: ndarray  # (ladders, RUNGS) upper edges
    below: ndarray  # (ladders, RUNGS) rows up to each

    def references(self, group: ndarray, rows: ndarray, extent: ndarray) -> tuple[ndarray, ndarray]:
        """Which groups are long, and the prototype that stands for each group's density.

        A blob is judged by its peak. A long shape's peak is mere chance, so its plateau stands.
        """
        order = np.lexsort((-self.height, group))
        totals = np.bincount(group, rows)
        shares = np.cumsum(totals) - totals * (1 - np.array([[PEAK], [PLATEAU], [FOOT]]))
        places = np.searchsorted(np.cumsum(rows[order]), shares)
        peak, plateau, foot = order[np.minimum(places, len(order) - 1)]
        long = extent > np.where(self.height[peak] < FLAT * self.height[foot], LONG_IF_FLAT, LONG)
        return long, np.where(long, plateau, peak)

    def least_counts(self, edges: ndarray, prototypes: ndarray) -> ndarray:
        """The fewest rows that each prototype's ball holds as it moves along the given edge."""
        path, radius2 = self.path[edges], self.probe_radius2[prototypes, None]
        rung = np.clip((self.rungs[path] < radius2[..., None]).sum(axis=2), 1, RUNGS - 1)
        inner, outer = self.rungs[path, rung - 1], self.rungs[path, rung]
        share = np.clip((radius2 - inner) / (outer - inner), 0, 1)
        counts = (1 - share) * self.below[path, rung - 1] + share * self.below[path, rung]
        return counts.min(axis=1)


def survey(backend: Passes, fit: Fit, first: ndarray, second: ndarray) -> Relief:
    count, edges = len(fit.rows), len(first)
    stops = [(1 - t) * fit.centers[first] + t * fit.centers[second] for t in STOPS]
    points = np.concatenate([fit.centers, *stops]).astype(np.float32)
    variance = np.maximum(fit.variance[first], fit.variance[second])
    guess = 2 * fit.columns * np.concatenate([fit.variance, np.tile(variance, len(STOPS))])
    mass = max(8, 0.5 * math.sqrt(backend.shape[0]))
    most = min(max(3 * mass, 40), backend.shape[0])
    rungs, counts = climb_ladders(backend, points, np.full(len(points), float(most)), guess)

    height = 1 / ball_of_mass(rungs, counts, np.full(len(points), float(min(mass, most))))[0]
    probe_mass = np.clip(CELL_SHARE * fit.rows, LEAST_PROBE, most)
    probe_radius2 = ball_of_mass(rungs[:count], counts[:count], probe_mass)[0]
    path = np.column_stack(
        [first, second, count + np.arange(len(STOPS) * edges).reshape(len(STOPS), -1).T]
    )
    saddle, below = height[path].min(axis=1), np.cumsum(counts, axis=1)
    return Relief(mass, height[:count], saddle, probe_mass, probe_radius2, path, rungs, below)
