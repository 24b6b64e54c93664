"""Finds clusters among the rows that the mixture calls noise.

The mixture is fitted to a sample, where a rare cluster has too few rows to get a component.
"""

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.passes import NEAREST_ANCHORS, Anchors, as_float32
from ..backends.scans import Quotas
from ..mixture.model import MixtureModel
from ..mixture.outliers import as_far2
from ..parallel.rows import DistributedRows
from ..search.sample.ties import Quantisation
from .evolution import habitat_of
from .islands import Archipelago, offspring
from .niches import strange_rows

APART = 5.0  # deviations from any other anchor, beyond its radius; pieces of noise are 3.5 apart
WIDEST = 4.0  # times the mean d² of the widest component; sparse noise makes wider groups
BEYOND = 0.75  # of the rows that are nearest to it were noise; a tail has more rows further in


def far_clusters(
    model: MixtureModel,
    rows: DistributedRows,
    noise: int,
    least: int,
    ties: Quantisation | None,
    rng: Generator,
) -> tuple[ndarray, ndarray]:
    """The centre and the mean d² of each compact group of `least` of the `noise` rows.

    Background noise, which has too many rows to evolve on, is not searched.
    """
    if not least <= noise <= strange_rows(rows.shape[0]):
        return model.centers[:0], np.empty(0)
    known, scale = as_float32(model.centers), as_far2(model.sigma2)
    far = rows.scan(Anchors.one_set(known), Quotas(scale, np.zeros(len(known), int), noise)).strange
    whole_set = np.tile(known, (-(-NEAREST_ANCHORS // len(known)), 1))
    gain = 1 + APART**2 / model.mixture.dimensions
    habitat = habitat_of(rows, far, ties, rng)
    born = offspring(Archipelago(rows), habitat, far, scale, whole_set, gain, rng)
    kept = (born.rows >= least) & (born.sigma2 <= WIDEST * model.sigma2.max())
    if kept.any():
        kept[kept] = born.rows[kept] >= BEYOND * _nearest_rows(rows, born.centers[kept], known)
    return born.centers[kept], born.sigma2[kept]


def _nearest_rows(rows: DistributedRows, centers: ndarray, others: ndarray) -> ndarray:
    """How many are nearest to each of the `centers`."""
    both = np.vstack([centers, others])
    nothing = Quotas(np.ones(len(both), np.float32), np.zeros(len(both), int), 0)
    return rows.scan(Anchors.one_set(both), nothing).counts[: len(centers)]
