"""Preset auto's first look at the rows, which sizes the sample and chooses among its rules."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ... import sizing
from ...backends.passes import NEAREST_ANCHORS
from ...config import Config
from ...graph.anchors import has_graph
from ...mixture.em import single_component
from ...mixture.parameters import Mixture
from ...mixture.splitting import SPLIT_DIMENSIONS
from ...mixture.suitability import LocalShape, local_shape
from ...parallel.rows import DistributedRows
from ...search.count_estimate import CompactClusters, find_compact_clusters
from ...search.generators import Purpose, generator
from ...search.sample.drawing import Sample, draw_sample, gather_rows
from ...utils.geometry import squared_norms

COUNT_PROBES = 256  # rows, which measure the growth of a ball to within 3%
MIN_COMPACT = 7  # rows of the input; fewer are more likely near copies than a cluster
COMPACT_DIVISOR = 3  # by default, clusters of this fraction of a small cluster are kept


@dataclass(frozen=True)
class Survey:
    size: int  # of the sample, as it was asked for
    sample: Sample
    drawn: ndarray  # some of the sample, in random order and on every host
    copies: ndarray  # of those
    shape: LocalShape
    compact: CompactClusters | None  # if the rows lie in too many for a population
    min_size: int  # of a cluster, in rows of the input

    @property
    def suits_mixture(self) -> bool:
        return self.shape.low_dimensional_or_round or self.shape.noisy or self.compact is not None

    @cached_property
    def single_component(self) -> Mixture:
        box = self.sample.high - self.sample.low
        return single_component(self.drawn, self.sample.rows.shape[0], box)


def survey_rows(rows: DistributedRows, config: Config, rng: Generator) -> Survey:
    """Every rank calls this. The sample grows if it holds too few rows of each cluster."""
    assert config.seed is not None
    (n_rows, columns), min_size = rows.shape, sizing.min_cluster_size(rows.shape[0], config)
    size, most = sizing.sample_size(n_rows, config), min(n_rows, sizing.MAX_GROWN_SAMPLE // columns)
    narrow = columns <= SPLIT_DIMENSIONS
    wanted = sizing.SAMPLED_PER_NARROW if narrow else sizing.SAMPLED_PER_COMPACT
    while True:
        sample = draw_sample(rows, size, rng, min_size)
        drawing = generator(config.seed, 0, 0, Purpose.GRAPH_ROWS)
        drawn, copies = gather_rows(sample, sizing.GRAPH_ROWS, drawing)
        compact = rows.lead(_compact_clusters, sample, drawn, n_rows, config)
        if not compact or compact.typical >= 2 / 3 * wanted or size >= most:
            break
        size = min(most, round(size * wanted / compact.typical))

    shape = LocalShape(
        low_dimensional_or_round=True, noisy=False
    )  # with no graph there is only the mixture
    if has_graph(len(drawn)):
        dimensions = int(np.count_nonzero(sample.high - sample.low))
        probing = generator(config.seed, 0, 0, Purpose.SUITABILITY)
        shape = rows.lead(local_shape, drawn, rows.spread, dimensions, probing)
    if compact and not config.min_cluster_size:
        small = int(compact.small * n_rows / sample.drawn / COMPACT_DIVISOR)
        min_size = min(min_size, max(sizing.MIN_CLUSTER, small))
    # Round components would cut long clusters up, or take several. So those are left to the graph,
    # if the neighbourhoods that showed their shape lay inside them.
    seen = compact and compact.typical * len(drawn) >= NEAREST_ANCHORS * sample.rows.shape[0]
    if seen and not (shape.low_dimensional_or_round or shape.noisy):
        compact = None
    return Survey(size, sample, drawn, copies, shape, compact, min_size)


def _compact_clusters(
    sample: Sample, drawn: ndarray, n_rows: int, config: Config
) -> CompactClusters | None:
    """Those that are large enough to be clusters."""
    probes = drawn[:COUNT_PROBES]
    apart = float(np.median(squared_norms(probes - probes[::-1])))
    compact = find_compact_clusters(sample.rows, probes, apart / 2)
    least = config.min_cluster_size or MIN_COMPACT
    return compact if compact and compact.typical * n_rows / sample.drawn >= least else None
