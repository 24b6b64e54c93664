"""The density at the components and on the edges between them, measured with balls.

Densities are compared by counts in balls of one radius, which needs no dimension.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ...backends.passes import RADIAL_BINS, Passes
from ...search.fitness import MIN_NEIGHBORS, NEIGHBOR_FACTOR, bracket_neighbors, neighbor_radii
from ..parameters import Mixture

EDGE_STOPS = (0.3, 0.5, 0.7)  # where an edge's density is measured; a valley may be off centre
PROBE_SHARE = 0.4  # of a component's rows in the ball that measures it, so that it fits inside
MIN_PROBE = 12  # rows in that ball; fewer could show no valley beyond chance
LONG_EXTENT = 40.0  # a group whose scatter is this many times its components' is a curve
LONG_EXTENT_IF_FLAT = 8.0  # one with no peak is no blob, so it counts as a curve sooner
FLAT = 2.0  # a peak under this many times the foot's density is none
PEAK, PLATEAU, FOOT = 0.15, 0.4, 0.7  # quantiles of a group's rows; the very densest is chance


@dataclass(frozen=True)
class DensityProfile:
    neighbors: float  # in the usual ball
    height: ndarray  # (components,) rises with the density
    saddle: ndarray  # (edges,) the least height on the way
    probe_neighbors: ndarray  # (components,) rows in the ball that each is measured by
    probe_radius2: ndarray  # (components,) that ball's squared radius
    path: ndarray  # (edges, stops) the radial histograms on each edge, its two ends included
    bins: ndarray  # (histograms, RADIAL_BINS) upper edges
    below: ndarray  # (histograms, RADIAL_BINS) rows up to each

    def references(self, group: ndarray, rows: ndarray, extent: ndarray) -> tuple[ndarray, ndarray]:
        """Which groups are long, and the component that stands for each group's density.

        A blob is judged by its peak. A long shape's peak is chance, so it is judged by its plateau.
        """
        order = np.lexsort((-self.height, group))
        totals = np.bincount(group, rows)
        quantiles = np.array([[PEAK], [PLATEAU], [FOOT]])
        wanted = np.cumsum(totals) - totals * (1 - quantiles)
        places = np.searchsorted(np.cumsum(rows[order]), wanted)
        peak, plateau, foot = order[np.minimum(places, len(order) - 1)]
        flat = self.height[peak] < FLAT * self.height[foot]
        long = extent > np.where(flat, LONG_EXTENT_IF_FLAT, LONG_EXTENT)
        return long, np.where(long, plateau, peak)

    def least_counts(self, edges: ndarray, components: ndarray) -> ndarray:
        """The fewest rows that each component's ball holds as it moves along the given edge."""
        path, radius2 = self.path[edges], self.probe_radius2[components, None]
        place = np.clip((self.bins[path] < radius2[..., None]).sum(axis=2), 1, RADIAL_BINS - 1)
        inner, outer = self.bins[path, place - 1], self.bins[path, place]
        share = np.clip((radius2 - inner) / (outer - inner), 0, 1)
        counts = (1 - share) * self.below[path, place - 1] + share * self.below[path, place]
        return counts.min(axis=1)


def measure_density(
    sample: Passes, mixture: Mixture, first: ndarray, second: ndarray
) -> DensityProfile:
    """`first` and `second` are the components at the two ends of each edge."""
    size, centers, stops = len(mixture), mixture.centers, EDGE_STOPS
    on_edges = [(1 - t) * centers[first] + t * centers[second] for t in stops]
    points = np.concatenate([centers, *on_edges]).astype(np.float32)
    wider = np.maximum(mixture.variance[first], mixture.variance[second])
    guess = 2 * mixture.dimensions * np.append(mixture.variance, np.tile(wider, len(stops)))
    usual = max(MIN_NEIGHBORS, NEIGHBOR_FACTOR * math.sqrt(sample.shape[0]))
    most = min(max(3 * usual, 40), sample.shape[0])
    bins, counts = bracket_neighbors(sample, points, np.full(len(points), float(most)), guess)

    height = 1 / neighbor_radii(bins, counts, np.full(len(points), float(min(usual, most))))[0]
    probe_neighbors = np.clip(PROBE_SHARE * mixture.counts, MIN_PROBE, most)
    stop_points = np.arange(size, len(points)).reshape(len(stops), -1).T
    path = np.column_stack([first, second, stop_points])
    return DensityProfile(
        neighbors=usual,
        height=height[:size],
        saddle=height[path].min(axis=1),
        probe_neighbors=probe_neighbors,
        probe_radius2=neighbor_radii(bins[:size], counts[:size], probe_neighbors)[0],
        path=path,
        bins=bins,
        below=np.cumsum(counts, axis=1),
    )
