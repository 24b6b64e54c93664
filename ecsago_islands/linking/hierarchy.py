"""Puts the levels together, marks a few, and picks the run's own."""

import logging
from dataclasses import dataclass, field, replace

import numpy as np
from numpy import ndarray

from .. import graph_tuning
from ..config import Config
from ..mixture.model import BaseModel, GraphModel, Model, number_clusters
from ..parallel.rows import DistributedRows
from ..preprocess.piles import Piles
from ..utils.geometry import group_moments
from .front.record import Front
from .levels import Level, base_levels
from .scores import entropy

log = logging.getLogger(__name__)

MAX_MARKED = 4


@dataclass(frozen=True)
class Linked:
    """The base model: the clusters that the prototypes make by themselves."""

    model: BaseModel
    owned: ndarray  # each prototype's rows
    final: bool = True  # or else the graph's best level replaces these clusters
    thin: bool = True  # or else even final clusters may be mere parts of one cloud
    complete: bool = True  # whether the sample is all rows, as they are
    piles: Piles | None = None  # that the graph must not join to a neighbour


@dataclass(frozen=True)
class FinerLevels:
    """What the anchor graph adds to the base model."""

    graph: GraphModel | None = None
    levels: dict[int, Level] = field(default_factory=dict)  # by count
    best: list[int] = field(default_factory=list)  # the counts worth marking, best first
    default: int | None = None  # the count that replaces the base model's
    counted: bool = False  # whether the levels' sizes are those on all rows


@dataclass(frozen=True)
class Clustering:
    model: Model  # at the run's own level
    owned: ndarray  # each prototype's rows
    front: Front
    stability: ndarray | None = None  # of each cluster


def choose_level(
    rows: DistributedRows, base: Linked, finer: FinerLevels, config: Config, min_size: int
) -> Clustering:
    """The default level, unless `clusters` or `resolution` asks for another."""
    asked = [config.clusters] if config.clusters else []
    coarse = base_levels(base.model, base.owned, asked, rows.spread)
    finer = _with_piles_apart(finer, base.piles, max(coarse)) if base.piles else finer
    default = finer.default or max(coarse)
    levels = coarse | finer.levels
    marked = _marked(levels, default, _sharp_bends(coarse), finer.best)
    levels = _falling_misfit(levels, protected={*coarse, *marked, *asked})

    target = config.clusters or default * config.resolution
    count = min(levels, key=lambda count: (abs(np.log(count / target)), count))
    model: Model
    if count in coarse:
        model, owned = replace(base.model, cluster=levels[count].cluster), base.owned
    else:
        depth = levels[count].depth
        assert finer.graph and depth is not None
        graph = replace(finer.graph, cluster=levels[count].cluster, depth=depth)
        if finer.counted and base.complete:
            model, owned = graph, graph.divided(levels[count].sizes)
        else:  # on all rows, a few may be too small
            model, owned = number_clusters(rows, graph, min_size)
        own = replace(levels.pop(count), cluster=model.cluster)
        marked = [other for other in marked if other != count]
        count = int(model.cluster.max()) + 1
        levels[count] = own
    if config.clusters not in (None, count):
        log.warning("there is no level of %d clusters, so taking the nearest: %d", target, count)
    marked = list(dict.fromkeys([count, *marked]))[:MAX_MARKED]
    return Clustering(model, owned, _front(levels, marked, base, finer.graph))


def _with_piles_apart(finer: FinerLevels, piles: Piles, coarse: int) -> FinerLevels:
    """The graph's default level may join a pile to a neighbour. Then a new level replaces it."""
    if not (graph := finer.graph) or not finer.default:
        return finer
    before = finer.levels.get(finer.default, graph)  # one cloud has no level of the graph
    cluster = piles.set_apart(graph.centers, before.cluster)
    if (count := int(cluster.max()) + 1) <= max(finer.default, coarse):
        return finer
    within, total = (
        graph.rows @ graph.sigma2 + group_moments(graph.centers, graph.rows, groups)[1].sum()
        for groups in (cluster, graph.cluster)
    )
    sizes = np.bincount(cluster, graph.rows)
    by_size = np.argsort(np.argsort(-sizes, kind="stable")).astype(np.int32)
    level = Level(by_size[cluster], np.sort(sizes)[::-1], within / total, before.depth)
    return replace(finer, levels=finer.levels | {count: level}, default=count)


def _sharp_bends(levels: dict[int, Level]) -> list[int]:
    """The counts that gain far more misfit than any finer one does, the sharpest first."""
    counts = np.array(sorted(levels))
    gains = -np.diff([levels[count].misfit for count in counts]) / np.diff(counts)
    later = np.maximum.accumulate(gains[::-1])[::-1]
    bends = gains[:-1] / np.maximum(later[1:], 1e-300)
    order = np.argsort(-bends, kind="stable")
    return counts[1:][order[bends[order] >= graph_tuning.SHARP_BEND]].tolist()


def _marked(levels: dict[int, Level], default: int, bends: list[int], best: list[int]) -> list[int]:
    """The default, the bends, and then the best of the graph's levels that differ from those.

    Each further mark must lie farther from the others. So the first makes up for a near miss of
    the default, and the last for a far one.
    """
    marked = [default, *bends]
    for count in (count for count in best if count in levels):
        others = np.array([entropy(levels[other].sizes) for other in marked])
        apart = np.abs(others - entropy(levels[count].sizes)).min()
        if apart >= len(marked) * np.log(graph_tuning.MARKED_APART):
            marked.append(count)
    return marked[:MAX_MARKED]


def _falling_misfit(levels: dict[int, Level], protected: set[int]) -> dict[int, Level]:
    """Without the levels that fit no better than a coarser one, or than a protected finer one."""
    kept, ceiling = {}, np.inf
    for count, level in sorted(levels.items()):
        finer = (levels[other].misfit for other in protected if other > count and other in levels)
        if count in protected or max(finer, default=-1) < level.misfit < ceiling:
            kept[count], ceiling = level, level.misfit
    return kept


def _front(
    levels: dict[int, Level], marked: list[int], base: Linked, graph: GraphModel | None
) -> Front:
    counts = np.array(sorted(levels), np.int32)
    groups = np.full((len(counts), len(base.owned)), -1, np.int32)
    anchor_groups = np.full((len(counts), len(graph.rows) if graph else 0), -1, np.int16)
    depths = np.zeros(anchor_groups.shape, np.float16)
    for i, level in enumerate(levels[count] for count in counts.tolist()):
        if level.depth is None:
            groups[i] = level.cluster
        else:
            anchor_groups[i], depths[i] = level.cluster, level.depth
    misfit = np.array([levels[count].misfit for count in counts.tolist()])
    front = Front(counts, misfit, np.isin(counts, marked), groups, base.owned)
    return (
        replace(front, graph=graph, anchor_groups=anchor_groups, depths=depths) if graph else front
    )
