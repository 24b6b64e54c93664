"""Whether the rows are one cloud. Any graph has communities, so a Gaussian's are the measure."""

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from .. import graph_tuning
from ..backends.passes import Anchors
from ..utils.geometry import squared_norms
from ..utils.threads import own_generators, thread_map
from .choice import Communities, each_level
from .communities import community_levels, cut_and_concentration
from .graph import build_graph
from .merging import Spread

MAX_SPECTRUM = 2048  # directions in which a Gaussian imitates the rows, which bounds the time
SPECTRUM_ROWS = 16  # to each column; more hardly change the spectrum
BLOCK_ROWS = 2048  # that one thread draws at a time


def cut_ratio(found: Communities, gaussian: ndarray) -> float:
    """What the best levels cut, as a share of what the `gaussian_levels` cut with clusters of like
    size. One level alone would be a noisy witness, so all count, by a steep power of their merit.
    """
    cuts, concentrations = np.mean([one.terms for one in found.sets], axis=0).T
    expected = np.interp(-np.log(concentrations), -np.log(gaussian[:, 1]), gaussian[:, 0])
    weights = found.merit**4
    return float(weights @ cuts / total) if (total := weights @ expected) > 0 else np.inf


def gaussian_levels(
    rows: ndarray, anchors: int, resolutions: ndarray, spread: Spread, rng: Generator, threads: int
) -> ndarray:
    """The cut and the concentration at each resolution, for as many Gaussian rows with the same
    covariance up to a rotation. A small cloud is drawn several times.
    """
    deviations = _deviations(rows, threads)

    def terms() -> list[ndarray]:
        cloud = _gaussian(len(rows), deviations, rng, threads)
        edges = build_graph(cloud, spread(cloud), [np.arange(anchors)], threads).edges
        levels = community_levels(edges, resolutions, rng)
        return each_level(lambda level: cut_and_concentration(edges, level), levels)

    draws = np.clip(graph_tuning.JUDGED_ROWS // len(rows), 1, graph_tuning.ANCHOR_SETS)
    return np.mean([terms() for _ in range(draws)], axis=0)


def hides_clusters(rows: ndarray, spread: Spread, rng: Generator, threads: int) -> bool:
    """Whether `rows`, which look like one cloud, have clusters too small for the anchors to show.

    Thinning such rows takes their neighbours much farther away than it does a Gaussian's.
    """
    if len(rows) < graph_tuning.THINNING * graph_tuning.NEARNESS_PROBES:
        return False

    def nearness(points: ndarray) -> float:
        probes, others = np.split(points, [graph_tuning.NEARNESS_PROBES])
        resident, d2 = spread(probes), []
        for some in (others, others[:: graph_tuning.THINNING]):
            nearest = resident.anchor_weights(Anchors(some, np.array([0, len(some)])))[0]
            d2.append(squared_norms(some[nearest[:, 1]] - probes))  # the first may be a near copy
        return float(np.median(d2[0] / np.maximum(d2[1], np.finfo(np.float32).tiny)))

    cloud = _gaussian(len(rows), _deviations(rows, threads), rng, threads)
    return nearness(rows) < graph_tuning.CLOUD_NEARNESS * nearness(cloud)


def _gaussian(rows: int, deviations: ndarray, rng: Generator, threads: int) -> ndarray:
    def draw(block: ndarray, own: Generator) -> None:
        own.standard_normal(dtype=np.float32, out=block)
        block *= deviations

    blocks = _blocks(cloud := np.empty((rows, len(deviations)), np.float32))
    thread_map(threads, draw, blocks, own_generators(rng, len(blocks)))
    return cloud


def _deviations(rows: ndarray, threads: int) -> ndarray:
    """Along the principal axes."""
    columns, enough = rows.shape[1], max(graph_tuning.JUDGED_ROWS, SPECTRUM_ROWS * rows.shape[1])
    some = rows[: enough if columns <= MAX_SPECTRUM else MAX_SPECTRUM]
    centred = some - some.mean(axis=0)
    tall = centred if len(some) > columns else centred.T
    gram = np.sum(thread_map(threads, lambda block: block.T @ block, _blocks(tall)), axis=0)
    deviations = np.zeros(columns, np.float32)
    deviations[: len(gram)] = np.sqrt(np.maximum(np.linalg.eigvalsh(gram), 0) / len(some))
    return deviations


def _blocks(rows: ndarray) -> list[ndarray]:
    return np.split(rows, range(BLOCK_ROWS, len(rows), BLOCK_ROWS))
