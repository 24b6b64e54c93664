"""The rows that a graph is built on: distinct, in random order, and without noise or piles."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.passes import Passes
from ..mixture.model import MixtureModel
from ..parallel.rows import DistributedRows, Partition
from ..preprocess.sampling import Sample, without_repeats

ENOUGH = 0.9  # of the rows that are wanted; if the sample has so many, no more are drawn
MOST_OVERDRAWN = 8  # times the distinct rows that are wanted, where most rows are copies


@dataclass(frozen=True)
class GraphSource:
    """What a graph can be made from."""

    rows: DistributedRows
    sample: Sample
    drawn: ndarray  # up to GRAPH_ROWS of the sample, in random order
    copies: ndarray  # of those
    niches: ndarray  # their centres
    expected: int  # a rough count of small clusters, where there are very many; else 0


@dataclass(frozen=True)
class GraphRows:
    points: ndarray
    resident: Passes  # the same, where passes can run on them
    weight: ndarray  # the rows of the input that each stands for, its copies among them
    region: ndarray  # each one's cluster in the mixture
    gridded: bool  # whether the values of every column tie


def graph_rows(
    source: GraphSource, count: int, base: MixtureModel, piled: ndarray, rng: Generator
) -> GraphRows:
    """About `count` of them, less those in the mixture's noise or in the clusters `piled`."""
    everything, sample = source.rows, source.sample
    points, copies, drawn, distinct = (
        source.drawn,
        source.copies,
        sample.drawn,
        sample.rows.shape[0],
    )
    if len(points) < min(ENOUGH * count, distinct * everything.shape[0] / drawn):
        rows = shuffled(everything, round(count * min(drawn / distinct, MOST_OVERDRAWN)), rng)
        found = without_repeats(rows, rng, Partition(device=everything.partition.device))
        points, copies, drawn, distinct = found.rows, found.copies, len(rows), len(found.rows)
    points, copies = points[:count], copies[:count]
    weight = copies * (everything.shape[0] / drawn) * (distinct / len(points))
    region = replace(base, labels_noise=True).label(resident := everything.spread(points)).labels
    if (kept := (region >= 0) & ~np.isin(region, piled)).all():
        return GraphRows(points, resident, weight, region, sample.gridded)
    points = points[kept]
    resident = everything.spread(points) if len(points) else resident
    return GraphRows(points, resident, weight[kept], region[kept], sample.gridded)


def shuffled(rows: DistributedRows, size: int, rng: Generator) -> ndarray:
    """`size` of the rows, or all."""
    chosen = np.sort(rng.choice(rows.shape[0], min(size, rows.shape[0]), replace=False))
    return rng.permutation(rows.take(chosen))
