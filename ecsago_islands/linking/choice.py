"""Finds the graph's communities at each resolution, and judges which of those levels are real."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from .. import graph_tuning
from ..backends.device import Backend
from ..utils.threads import thread_map
from .communities import community_levels, cut_and_concentration
from .graph import AnchorGraph, build_graph
from .levels import merged_communities
from .scores import agreement, best_jaccard, quick_silhouette

RESOLUTIONS = np.array(graph_tuning.RESOLUTIONS)
MAX_SPECTRUM = 2048  # directions in which a Gaussian imitates the rows, which bounds the time


@dataclass(frozen=True)
class Communities:
    """Each array has an entry for each of RESOLUTIONS."""

    joint: ndarray  # (levels, anchors): the communities of the whole graph
    sets: list[AnchorGraph]
    own: list[ndarray]  # for each set, the communities of its own graph
    agreement: ndarray  # between the sets' own communities
    merit: ndarray


def find_communities(
    graph: AnchorGraph, rows: ndarray, rng: Generator, threads: int
) -> Communities:
    """A level has merit if independent sets reproduce it, it cuts little of the graph, and its
    clusters are compact. `rows` are the graph's, in random order.
    """
    judged = rows[: graph_tuning.JUDGED_ROWS]

    def detect(index: int, seed: int) -> tuple[AnchorGraph, ndarray, list[ndarray]]:
        one = graph if index < 0 else graph.of_set(index)
        levels = community_levels(one.edges, RESOLUTIONS, np.random.default_rng(seed))
        return one, levels, [one.labels(level, len(judged)) for level in levels]

    indices = range(-1, graph.anchors.sets)
    found = thread_map(threads, detect, indices, rng.integers(1 << 63, size=len(indices)))
    (_, *sets), (joint, *own), (joint_labels, *own_labels) = zip(*found, strict=True)

    def judge(i: int) -> tuple[float, float, float]:
        pairs = [agreement(a[i], b[i]) for a, b in combinations(own_labels, 2)]
        modularity = 1 - cut_and_concentration(graph.edges, joint[i]).sum()
        return float(np.mean(pairs)), modularity, quick_silhouette(judged, joint_labels[i])

    agreed, modularity, silhouette = np.transpose(thread_map(threads, judge, range(len(joint))))
    # The sets make the same split at slightly different resolutions, so agreement is smoothed.
    smoothed = np.convolve(np.pad(agreed, 1, mode="edge"), [0.25, 0.5, 0.25], "valid")
    compactness = np.maximum(silhouette, 0) + graph_tuning.SILHOUETTE_NOISE
    return Communities(joint, sets, own, agreed, np.maximum(smoothed * modularity, 0) * compactness)


def ranked_levels(merit: ndarray) -> list[int]:
    """By falling merit, but first the default: the best, or the finest of those next to it that
    tie with it.
    """
    default = int(merit.argmax())
    while default + 1 < len(merit) and merit[default + 1] >= graph_tuning.TIED * merit.max():
        default += 1
    return list(dict.fromkeys([default, *np.argsort(-merit, kind="stable").tolist()]))


def stability(labels: ndarray, clusters: int, found: Communities, threads: int) -> ndarray:
    """Each cluster's Jaccard index with its best match among one set's own communities, averaged
    over the sets. `labels` are those of the graph's rows.
    """

    def match(one: AnchorGraph, levels: ndarray) -> ndarray:
        # Even the coarsest communities may be finer than the clusters, as along a thin curve.
        merged = merged_communities(one, levels[0], clusters).groupings({clusters})
        groupings = [*levels, *(group[levels[0]] for _, group in merged)]
        return best_jaccard(labels, clusters, map(one.labels, groupings))

    return np.mean(thread_map(threads, match, found.sets, found.own), axis=0)


def is_one_cloud(found: Communities, rows: ndarray, device: Backend, rng: Generator) -> bool:
    """Whether the best levels cut nearly as much as a Gaussian's with clusters of like size.

    Any graph has communities, even that of a single cloud. One level alone would be a noisy
    witness, so all count, by a steep power of their merit.
    """
    terms = [
        [cut_and_concentration(one.edges, level) for level in levels]
        for one, levels in zip(found.sets, found.own, strict=True)
    ]
    cuts, concentrations = np.mean(terms, axis=0).T
    null_cuts, null_concentrations = _gaussian_levels(rows, len(found.own[0][0]), device, rng).T
    expected = np.interp(-np.log(concentrations), -np.log(null_concentrations), null_cuts)
    weights = found.merit**4
    return bool(weights @ cuts >= graph_tuning.CLOUD_CUT * (weights @ expected))


def _gaussian_levels(rows: ndarray, anchors: int, device: Backend, rng: Generator) -> ndarray:
    """The cut and the concentration at each resolution, for as many Gaussian rows with the same
    covariance up to a rotation. A small cloud is drawn several times.
    """
    some = rows if rows.shape[1] <= MAX_SPECTRUM else rows[:MAX_SPECTRUM]
    centred = some - some.mean(axis=0)
    gram = centred.T @ centred if len(some) > some.shape[1] else centred @ centred.T
    spread = np.zeros(rows.shape[1], np.float32)
    spread[: len(gram)] = np.sqrt(np.maximum(np.linalg.eigvalsh(gram), 0) / len(some))
    terms = []
    for _ in range(np.clip(graph_tuning.JUDGED_ROWS // len(rows), 1, graph_tuning.ANCHOR_SETS)):
        cloud = device.with_rows(rng.standard_normal(rows.shape, np.float32) * spread)
        edges = build_graph(cloud, [np.arange(anchors)]).edges
        levels = community_levels(edges, RESOLUTIONS, rng)
        terms.append([cut_and_concentration(edges, level) for level in levels])
    return np.mean(terms, axis=0)
