"""The uniform background that noise rows are taken to come from."""

import math
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.passes import Mixture, Passes
from ..preprocess.sampling import Sample

PROBES = 1024
PLAIN = 3.0  # a row is plainly stray if every prototype costs it this much more
LEAST_PLAIN = 5
LEAST_SHARE = 0.75  # of the far rows that a uniform background would have


@dataclass(frozen=True)
class Background:
    widths: ndarray  # of the rows' bounding box; zero where a column is constant
    probes: Passes  # points drawn evenly from that box

    def log_volume(self, variance: float) -> float:
        """No column counts as narrower than a cluster, or a nearly constant one would win."""
        least = math.sqrt(2 * math.pi * math.e * variance)
        return float(np.log(np.maximum(self.widths[self.widths > 0], least)).sum())

    def is_there(self, backend: Passes, mixture: Mixture, stray: float) -> bool:
        """Whether rows reach as far from the prototypes as `stray` uniform ones would.

        Noise does. The tails of clusters, which a background also draws, keep near them.
        """
        rows, probes = backend.cheapest(mixture)[1], self.probes.cheapest(mixture)[1]
        plain = mixture.background + PLAIN
        costs = np.maximum(np.quantile(probes, [0, 0.5, 0.75, 0.9]), plain)[:, None]
        seen, least = (
            (rows > costs).sum(axis=1),
            LEAST_SHARE * stray * (probes > costs).mean(axis=1),
        )
        enough = seen >= least - np.sqrt(least)  # chance decides how many are among the farthest
        return bool(seen[0] >= max(LEAST_PLAIN, least[0]) and enough.all())


def background_of(sample: Sample, rng: Generator) -> Background:
    widths = sample.high - sample.low
    probes = sample.low + rng.random((PROBES, len(widths)), np.float32) * widths
    return Background(widths, sample.mine.sibling(probes.astype(np.float32)))
