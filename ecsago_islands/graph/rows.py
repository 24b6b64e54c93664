"""The rows that a graph is built on: distinct, in random order, and without noise or duplicates."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.groups import members_of
from ..backends.loading import stacked
from ..backends.passes import HeldRows
from ..backends.scans import row_keys
from ..mixture.model import MixtureModel
from ..parallel.rows import DistributedRows, Partition
from ..search.sample.drawing import Sample, without_repeats
from .evolution import points_of
from .niches import Niches

ENOUGH = 0.9  # of the rows that are wanted; if the sample has so many, no more are drawn
MOST_OVERDRAWN = 8  # times the distinct rows that are wanted, where most rows are copies


@dataclass(frozen=True)
class GraphSource:
    """What a graph can be made from."""

    rows: DistributedRows
    sample: Sample
    drawn: ndarray  # up to GRAPH_ROWS of the sample, in random order
    copies: ndarray  # of those
    seeds: ndarray  # the centres of the search's niches
    niches: Niches | None  # the rare ones


@dataclass(frozen=True)
class GraphRows:
    points: ndarray
    resident: HeldRows  # the same, where passes can run on them
    weight: ndarray  # the rows of the input that each stands for, its copies among them
    region: ndarray  # each one's cluster in the mixture
    gridded: bool  # whether the values of every column tie
    niche: ndarray  # of each, or -1
    even: int  # how many were drawn evenly. They come first, and the others are from the niches


def graph_rows(
    source: GraphSource,
    count: int,
    base: MixtureModel,
    isolated: ndarray,
    rng: Generator,
) -> GraphRows:
    """About `count` of them and those of the niches, less those in the mixture's noise or in the
    clusters `isolated`.
    """
    (points, copies, share), spread = _even_rows(source, count, rng), source.rows.spread
    even, weight, niche = len(points), copies / share, np.full(len(points), -1)
    if source.niches:
        points, weight, niche = _with_niches(source, points, copies, share, rng)
    region = replace(base, labels_noise=True).label(resident := spread(points)).labels
    if not (kept := (region >= 0) & ~np.isin(region, isolated)).all():
        points = points[kept]
        resident = spread(points) if len(points) else resident
    gridded, even = source.sample.gridded, int(kept[:even].sum())
    return GraphRows(points, resident, weight[kept], region[kept], gridded, niche[kept], even)


def _even_rows(source: GraphSource, count: int, rng: Generator) -> tuple[ndarray, ndarray, float]:
    """Their points and copies, and the share of all rows that those are."""
    everything, points, copies = source.rows, source.drawn, source.copies
    drawn, distinct = source.sample.drawn, source.sample.rows.shape[0]
    if len(points) < min(ENOUGH * count, distinct * everything.shape[0] / drawn):
        rows = shuffled(everything, round(count * min(drawn / distinct, MOST_OVERDRAWN)), rng)
        found = without_repeats(rows, rng, Partition(device=everything.partition.device))
        points, copies, drawn, distinct = found.rows, found.copies, len(rows), len(found.rows)
    points, copies = points[:count], copies[:count]
    return points, copies, drawn / everything.shape[0] * len(points) / distinct


def _with_niches(
    source: GraphSource, points: ndarray, copies: ndarray, share: float, rng: Generator
) -> tuple[ndarray, ndarray, ndarray]:
    """The points, weights and niches of both draws. A row that is in both stands once, and each is
    weighted by its chance of being in either (Horvitz and Thompson, 1952).
    """
    niches = source.niches
    assert niches
    owner, d2 = map(np.ravel, source.rows.spread(points).nearest_anchors(niches.anchors, 1))
    drawn = niches.drawn
    if source.sample.ties:
        ours, theirs = _stand_ins(owner, drawn.owner, share, rng)
    else:
        keys = row_keys(owner, d2), row_keys(drawn.owner, drawn.d2)
        _, ours, theirs = np.intersect1d(*keys, return_indices=True)
    niche, new = np.full(len(points), -1), np.delete(np.arange(len(drawn.row)), theirs)
    niche[ours] = niches.niche[theirs]
    chance = niches.chance[np.append(owner, drawn.owner[new])]
    weight = np.append(copies, np.ones(len(new))) / (share + chance * (1 - share))
    added = points_of(source.rows, drawn[new], source.sample.ties, rng)
    both = stacked([points, added], source.rows.partition.device.threads)
    return both, weight, np.append(niche, niches.niche[new])


def _stand_ins(
    even: ndarray, drawn: ndarray, share: float, rng: Generator
) -> tuple[ndarray, ndarray]:
    """Pairs of places in the two draws, given their rows' nearest anchors. A row whose ties are
    spread cannot be recognised, so as many as both draws would hold are paired within each anchor.
    """

    def keys(owner: ndarray) -> ndarray:
        members, bounds = members_of(owner, int(owner.max(initial=0)) + 1)
        rank = np.empty(len(owner), np.int64)
        rank[members] = np.arange(len(owner)) - bounds[owner[members]]
        return rank << 32 | owner

    both = np.flatnonzero(rng.random(len(drawn)) < share)
    _, ours, theirs = np.intersect1d(keys(even), keys(drawn[both]), return_indices=True)
    return ours, both[theirs]


def shuffled(rows: DistributedRows, size: int, rng: Generator) -> ndarray:
    """`size` of the rows, or all."""
    chosen = np.sort(rng.choice(rows.shape[0], min(size, rows.shape[0]), replace=False))
    return rng.permutation(rows.take(chosen))
