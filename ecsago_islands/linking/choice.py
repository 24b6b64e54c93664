"""Finds the graph's communities at each resolution, and judges which of those levels are real."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from .. import graph_tuning
from ..utils.threads import own_generators, side_by_side, thread_map
from .communities import community_levels, cut_and_concentration
from .graph import AnchorGraph
from .levels import merged_communities
from .scores import best_jaccard, mean_agreement, quick_silhouette

T = TypeVar("T")


@dataclass(frozen=True)
class SetLevels:
    """What one set of anchors finds by itself. The lists have an entry for each resolution."""

    graph: AnchorGraph
    coarsest: ndarray  # of its communities
    labels: list[ndarray]  # of the graph's rows
    terms: list[ndarray]  # the cut and the concentration


@dataclass(frozen=True)
class Communities:
    """Each array has an entry for each resolution."""

    resolutions: ndarray
    joint: ndarray  # (levels, anchors): the communities of the whole graph
    sets: list[SetLevels]
    agreement: ndarray  # between the sets' own communities
    merit: ndarray


def find_communities(
    graph: AnchorGraph, judged: ndarray, resolutions: ndarray, rng: Generator, threads: int
) -> Communities:
    """A level has merit if independent sets reproduce it, it cuts little of the graph, and its
    clusters are compact. `judged` are the first of the graph's rows.
    """
    joint_rng, *rngs = own_generators(rng, 1 + graph.anchors.sets)

    def of_set(index: int) -> SetLevels:
        one = graph.of_set(index)
        levels = community_levels(one.edges, resolutions, rngs[index])
        terms = each_level(lambda level: cut_and_concentration(one.edges, level), levels)
        return SetLevels(one, levels[0], each_level(one.labels, levels), terms)

    def of_sets() -> tuple[list[SetLevels], ndarray]:
        sets = thread_map(threads, of_set, range(graph.anchors.sets))
        by_level = np.stack([[labels[: len(judged)] for labels in one.labels] for one in sets], 1)
        return sets, np.array(each_level(mean_agreement, by_level))

    def judge(level: ndarray) -> float:
        modularity = max(1 - cut_and_concentration(graph.edges, level).sum(), 0)
        silhouette = max(quick_silhouette(judged, graph.labels(level, len(judged))), 0)
        return modularity * (silhouette + graph_tuning.SILHOUETTE_NOISE)

    def of_all() -> tuple[ndarray, list[float]]:
        joint = community_levels(graph.edges, resolutions, joint_rng)
        return joint, each_level(judge, joint, threads)

    (joint, quality), (sets, agreed) = side_by_side(threads, of_all, of_sets)
    # The sets make the same split at slightly different resolutions, so agreement is smoothed.
    smoothed = np.convolve(np.pad(agreed, 1, mode="edge"), [0.25, 0.5, 0.25], "valid")
    return Communities(resolutions, joint, sets, agreed, np.maximum(smoothed, 0) * quality)


def each_level(work: Callable[[ndarray], T], levels: ndarray, threads: int = 1) -> list[T]:
    """As `map`, but a level that repeats the one before it shares that one's result."""
    new = np.append(True, (levels[1:] != levels[:-1]).reshape(len(levels) - 1, -1).any(axis=1))
    results = thread_map(threads, work, levels[new][::-1])[::-1]  # the finest take longest
    return [results[i] for i in np.cumsum(new) - 1]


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

    def match(one: SetLevels) -> ndarray:
        others = list({id(level): level for level in one.labels}.values())
        # Even the coarsest communities may be finer than the clusters, as along a thin curve.
        if clusters <= one.coarsest.max():
            names = merged_communities(one.graph, one.coarsest, clusters).names()
            others.append(one.graph.labels(names[one.coarsest]))
        return best_jaccard(labels, clusters, others)

    return np.mean(thread_map(threads, match, found.sets), axis=0)
