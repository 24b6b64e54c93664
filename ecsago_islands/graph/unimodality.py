"""Whether the rows are unimodal. Any graph has communities, so those of a Gaussian are the test."""

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..backends.passes import Anchors, Spread
from ..utils.geometry import group_centers, squared_norms
from ..utils.threads import own_generators, thread_map
from .anchors import ANCHOR_SETS, build_graph, first_anchors
from .choice import Communities, each_level
from .communities import community_levels, cut_and_concentration
from .routing import Router

UNIMODAL_CUT = 0.68  # of a Gaussian's cut: unimodal rows have over 0.7, and real classes under 0.6
GAP_CUT = 0.15  # of a Gaussian's cut; a level that cuts less runs through gaps
GAP_FLOOR = 0.002  # is added to that level's cut, since a long Gaussian has chance gaps
LEAST_ROWS = 4096  # of the Gaussian, in all of its draws
NEARNESS_ROWS = 1 << 17  # so that 10,000 clusters have some neighbours each
NEARNESS_PROBES = 256  # rows, whose median distance to a neighbour is then within a few percent
THINNING = 32  # leaves about one row of a cluster that is too small for the anchors
UNIMODAL_NEARNESS = 0.8  # of a Gaussian's; skewed and heavy-tailed modes have 0.84 or more
MAX_SPECTRUM = 2048  # directions in which a Gaussian imitates the rows, which bounds the time
SPECTRUM_ROWS = 16  # to each column; more hardly change the spectrum
BLOCK_ROWS = 2048  # that one thread draws at a time


def cut_ratio(found: Communities, gaussian: ndarray) -> float:
    """What the best levels cut, as a share of what the `gaussian_levels` cut with clusters of like
    size. One level alone would be a noisy witness, so all count, by a steep power of their merit.
    """
    cuts, expected = _cuts(found, gaussian)
    weights = found.merit**4
    return float(weights @ cuts / total) if (total := weights @ expected) > 0 else np.inf


def beats_gaussian(found: Communities, gaussian: ndarray) -> bool:
    """Whether the best level would, if it were the only witness."""
    cuts, expected = _cuts(found, gaussian)
    return bool(cuts[found.best] < UNIMODAL_CUT * expected[found.best])


def level_of_gaps(found: Communities, gaussian: ndarray) -> int | None:
    """The finest level that cuts next to nothing beside the Gaussian's, whatever its merit."""
    cuts, expected = _cuts(found, gaussian)
    levels = np.flatnonzero(cuts + GAP_FLOOR < GAP_CUT * expected)
    return int(levels[-1]) if len(levels) else None


def _cuts(found: Communities, gaussian: ndarray) -> tuple[ndarray, ndarray]:
    """What the sets' own levels cut, and what the Gaussian's cut at a like size of cluster."""
    cuts, concentrations = np.mean([one.terms for one in found.sets], axis=0).T
    return cuts, np.interp(-np.log(concentrations), -np.log(gaussian[:, 1]), gaussian[:, 0])


def gaussian_levels(
    rows: ndarray,
    group: ndarray,
    anchors: int,
    resolutions: ndarray,
    spread: Spread,
    route: Router,
    rng: Generator,
    threads: int,
) -> ndarray:
    """The cut and the concentration at each resolution, for as many Gaussian rows with the same
    covariance up to a rotation. A small one is drawn several times.

    The covariance is that within each row's `group`. The gaps between groups that no edge connects
    would make the Gaussian a needle, which is as easy to cut as they are.
    """
    deviations = _deviations(rows, group, threads)

    def terms() -> list[ndarray]:
        gaussian = _gaussian(len(rows), deviations, rng, threads)
        resident = spread(gaussian)
        starts = first_anchors(gaussian, resident, np.empty(0, int), anchors, rng, sets=1)
        edges = build_graph(gaussian, resident, starts, route).edges
        levels = community_levels(edges, resolutions, rng)
        return each_level(lambda level: cut_and_concentration(edges, level), levels)

    draws = np.clip(LEAST_ROWS // len(rows), 1, ANCHOR_SETS)
    return np.mean([terms() for _ in range(draws)], axis=0)


def hides_clusters(rows: ndarray, spread: Spread, rng: Generator, threads: int) -> bool:
    """Whether `rows`, which look unimodal, have clusters too small for the anchors to show.

    Thinning such rows takes their neighbours much farther away than it does a Gaussian's.
    """
    if len(rows) < THINNING * NEARNESS_PROBES:
        return False

    def nearness(points: ndarray) -> float:
        probes, others = np.split(points, [NEARNESS_PROBES])
        resident, d2 = spread(probes), []
        for some in (others, others[::THINNING]):
            nearest = resident.anchor_weights(Anchors(some, np.array([0, len(some)])))[0]
            d2.append(squared_norms(some[nearest[:, 1]] - probes))  # the first may be a near copy
        return float(np.median(d2[0] / np.maximum(d2[1], np.finfo(np.float32).tiny)))

    gaussian = _gaussian(
        len(rows), _deviations(rows, np.zeros(len(rows), int), threads), rng, threads
    )
    return nearness(rows) < UNIMODAL_NEARNESS * nearness(gaussian)


def _gaussian(rows: int, deviations: ndarray, rng: Generator, threads: int) -> ndarray:
    def draw(block: ndarray, own: Generator) -> None:
        own.standard_normal(dtype=np.float32, out=block)
        block *= deviations

    blocks = _blocks(gaussian := np.empty((rows, len(deviations)), np.float32))
    thread_map(threads, draw, blocks, own_generators(rng, len(blocks)))
    return gaussian


def _deviations(rows: ndarray, group: ndarray, threads: int) -> ndarray:
    """Along the principal axes."""
    columns, enough = rows.shape[1], max(LEAST_ROWS, SPECTRUM_ROWS * rows.shape[1])
    some = rows[: enough if columns <= MAX_SPECTRUM else MAX_SPECTRUM]
    group = group[: len(some)]
    centred = some - group_centers(some, np.ones(len(some)), group).astype(np.float32)[group]
    tall = centred if len(some) > columns else centred.T
    gram = np.sum(thread_map(threads, lambda block: block.T @ block, _blocks(tall)), axis=0)
    deviations = np.zeros(columns, np.float32)
    deviations[: len(gram)] = np.sqrt(np.maximum(np.linalg.eigvalsh(gram), 0) / len(some))
    return deviations


def _blocks(rows: ndarray) -> list[ndarray]:
    return np.split(rows, range(BLOCK_ROWS, len(rows), BLOCK_ROWS))
