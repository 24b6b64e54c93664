"""Finds the graph's communities at each resolution, and judges which of those levels are real."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from ..utils.threads import thread_map
from .anchors import AnchorGraph
from .communities import community_levels, cut_and_concentration
from .scores import mean_agreement, quick_silhouette

T = TypeVar("T")

CUT_WEIGHT = 0.75  # in the modularity; at 1, the merit leans to coarse levels
SILHOUETTE_FLOOR = 0.25  # is added to a silhouette, or a few far parts would outweigh all else
TIED = 0.97  # merits this close are a tie; modularity joins small classes, so the finer wins
LENIENT_SLOPE = 1.8  # of the log merit by the silhouette, in finding how fine a branch may be cut
MOST_OPENED = 1.0  # the resolution of that limit, at most: plain modularity
SMOOTHING = 10  # resolutions to each side, by binomial weights


@dataclass(frozen=True)
class SetLevels:
    """What one set of anchors finds by itself. The lists have an entry for each resolution."""

    graph: AnchorGraph
    communities: ndarray  # (levels, anchors)
    labels: list[ndarray]  # of the judged rows
    terms: list[ndarray]  # the cut and the concentration


@dataclass(frozen=True)
class Communities:
    """Each array has an entry for each resolution."""

    joint: ndarray  # (levels, anchors): the communities of the whole graph
    sets: list[SetLevels]
    concentration: ndarray  # of the whole graph's communities
    merit: ndarray
    finest: int  # the level down to which a large cluster may be opened

    @property
    def best(self) -> int:
        """The level of greatest merit, or the finest of those next to it that tie with it."""
        best = int(self.merit.argmax())
        while best + 1 < len(self.merit) and self.merit[best + 1] >= TIED * self.merit.max():
            best += 1
        return best


def joint_levels(
    graph: AnchorGraph, judged: ndarray, resolutions: ndarray, rng: Generator, threads: int
) -> tuple[ndarray, ndarray]:
    """The whole graph's communities at each resolution. Also their cuts, their concentrations, and
    their silhouettes on the `judged` rows, which are the first of the graph's.
    """

    def judge(level: ndarray) -> tuple[float, float, float]:
        cut, concentration = cut_and_concentration(graph.edges, level)
        silhouette = quick_silhouette(judged, graph.labels(level, len(judged)))
        return cut, concentration, max(silhouette, 0)

    joint = community_levels(graph.edges, resolutions, rng, threads)
    return joint, np.transpose(each_level(judge, joint, threads))


def set_levels(
    own: list[AnchorGraph], judged: int, resolutions: ndarray, rngs: list[Generator], threads: int
) -> tuple[list[SetLevels], ndarray]:
    """Of each set's `own` graph. Also how far the sets agree on the first `judged` rows."""

    def of_set(one: AnchorGraph, rng: Generator) -> SetLevels:
        levels = community_levels(one.edges, resolutions, rng)
        terms = each_level(lambda level: cut_and_concentration(one.edges, level), levels)
        return SetLevels(one, levels, each_level(partial(one.labels, rows=judged), levels), terms)

    sets = thread_map(threads, of_set, own, rngs)
    return sets, np.array(each_level(mean_agreement, np.stack([one.labels for one in sets], 1)))


def with_merit(
    joint: ndarray, terms: ndarray, sets: list[SetLevels], agreed: ndarray, resolutions: ndarray
) -> Communities:
    """A level has merit if independent sets reproduce it, it cuts little of the graph, and its
    clusters are compact.
    """
    cut, concentration, silhouette = terms
    # The sets make the same split at slightly different resolutions, so agreement is smoothed.
    modularity = np.maximum(1 - CUT_WEIGHT * cut - concentration, 0)
    merit = np.maximum(_smoothed(agreed), 0) * modularity * (silhouette + SILHOUETTE_FLOOR)
    # Without agreement a finer level wins, and that is the limit.
    lenient = _smoothed(modularity * np.exp(LENIENT_SLOPE * silhouette))
    finest = int(lenient[resolutions <= MOST_OPENED].argmax())
    return Communities(joint, sets, concentration, merit, finest)


def _smoothed(values: ndarray) -> ndarray:
    for _ in range(SMOOTHING):
        values = np.convolve(np.pad(values, 1, mode="edge"), [0.25, 0.5, 0.25], "valid")
    return values


def each_level(work: Callable[[ndarray], T], levels: ndarray, threads: int = 1) -> list[T]:
    """As `map`, but a level that repeats the one before it shares that one's result."""
    new = np.append(True, (levels[1:] != levels[:-1]).reshape(len(levels) - 1, -1).any(axis=1))
    results = thread_map(threads, work, levels[new][::-1])[::-1]  # the finest take longest
    return [results[i] for i in np.cumsum(new) - 1]
