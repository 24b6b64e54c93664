"""Finds the graph's communities at each resolution, and judges which of those levels are real."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from .. import tuning
from ..backends.device import Backend
from .communities import community_levels, cut_and_concentration
from .graph import AnchorGraph, anchor_count, build_graph
from .levels import agglomeration_of
from .scores import agreement, best_jaccard, rms_silhouette

RESOLUTIONS = np.array(tuning.RESOLUTIONS)
MAX_SPECTRUM = 2048  # directions in which a Gaussian imitates the rows, which bounds the time


@dataclass(frozen=True)
class Communities:
    """Each array has an entry for each of RESOLUTIONS."""

    joint: ndarray  # (levels, anchors): the communities of the whole graph
    sets: list[AnchorGraph]
    own: list[ndarray]  # for each set, the communities of its own graph
    agreement: ndarray  # between the sets' own communities
    merit: ndarray


def find_communities(graph: AnchorGraph, rows: ndarray, rng: Generator) -> Communities:
    """A level has merit if independent sets reproduce it, it cuts little of the graph, and its
    clusters are compact. `rows` are the graph's, in random order.
    """
    sets, judged = graph.by_set(), tuning.JUDGED_ROWS
    joint, *own = (community_levels(one.edges, RESOLUTIONS, rng) for one in (graph, *sets))
    labels = [[one.labels(level, judged) for level in own[i]] for i, one in enumerate(sets)]
    agreements = np.mean([list(map(agreement, a, b)) for a, b in combinations(labels, 2)], axis=0)
    modularity = [1 - cut_and_concentration(graph.edges, level).sum() for level in joint]
    silhouette = [rms_silhouette(rows[:judged], graph.labels(level, judged)) for level in joint]

    # The sets make the same split at slightly different resolutions, so agreement is smoothed.
    smoothed = np.convolve(np.pad(agreements, 1, mode="edge"), [0.25, 0.5, 0.25], "valid")
    compactness = np.maximum(silhouette, 0) + tuning.SILHOUETTE_NOISE
    merit = np.maximum(smoothed, 0) * modularity * compactness
    return Communities(joint, sets, own, agreements, merit)


def stability(labels: ndarray, clusters: int, found: Communities) -> ndarray:
    """Each cluster's Jaccard index with its best match among one set's own communities, averaged
    over the sets. `labels` are those of the graph's rows.
    """
    matches = []
    for one, levels in zip(found.sets, found.own, strict=True):
        # Even the coarsest communities may be finer than the clusters, as along a thin curve.
        merged = agglomeration_of(one, levels[0]).groupings(clusters, {clusters})
        groupings = [*levels, *(group[levels[0]] for _, group in merged)]
        matches.append(best_jaccard(labels, clusters, np.array(list(map(one.labels, groupings)))))
    return np.mean(matches, axis=0)


def is_one_cloud(found: Communities, rows: ndarray, device: Backend, rng: Generator) -> bool:
    """Whether the best level cuts nearly as much as a Gaussian's level with clusters of like size.

    Any graph has communities, even that of a single cloud.
    """
    best = found.merit.argmax()
    terms = [
        cut_and_concentration(g.edges, own[best])
        for g, own in zip(found.sets, found.own, strict=True)
    ]
    cut, concentration = np.mean(terms, axis=0)
    cuts, concentrations = _gaussian_levels(rows, device, rng).T
    expected = np.interp(-np.log(concentration), -np.log(concentrations), cuts)
    return bool(cut >= tuning.CLOUD_CUT * expected)


def _gaussian_levels(rows: ndarray, device: Backend, rng: Generator) -> ndarray:
    """The cut and the concentration at each resolution, for as many Gaussian rows with the same
    covariance up to a rotation. A small cloud is drawn several times.
    """
    some = rows if rows.shape[1] <= MAX_SPECTRUM else rows[:MAX_SPECTRUM]
    centred = some - some.mean(axis=0)
    gram = centred.T @ centred if len(some) > some.shape[1] else centred @ centred.T
    spread = np.zeros(rows.shape[1], np.float32)
    spread[: len(gram)] = np.sqrt(np.maximum(np.linalg.eigvalsh(gram), 0) / len(some))
    terms = []
    for _ in range(np.clip(tuning.JUDGED_ROWS // len(rows), 1, tuning.ANCHOR_SETS)):
        cloud = device.with_rows(rng.standard_normal(rows.shape, np.float32) * spread)
        edges = build_graph(cloud, [np.arange(anchor_count(len(rows)))]).edges
        levels = community_levels(edges, RESOLUTIONS, rng)
        terms.append([cut_and_concentration(edges, level) for level in levels])
    return np.mean(terms, axis=0)
