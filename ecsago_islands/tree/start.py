"""Builds the anchor graph, and finds the level that the default cut starts from."""

import logging
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.sparse.csgraph import connected_components

from ..backends.cpu.backend import CpuBackend
from ..graph import capacity as capacities
from ..graph.anchors import (
    ANCHOR_SETS,
    ANCHORS_PER_CLUSTER,
    ROWS_PER_ANCHOR,
    AnchorGraph,
    build_graph,
    first_anchors,
    has_graph,
    nearest_rows,
    niche_anchors,
)
from ..graph.capacity import Capacity
from ..graph.choice import SetLevels, joint_levels, set_levels, with_merit
from ..graph.routing import router_for
from ..graph.rows import GraphRows, GraphSource, graph_rows, shuffled
from ..graph.unimodality import (
    NEARNESS_ROWS,
    UNIMODAL_CUT,
    beats_gaussian,
    cut_ratio,
    gaussian_levels,
    hides_clusters,
    level_of_gaps,
)
from ..mixture.model import MixtureModel
from ..parallel.rows import DistributedRows
from ..utils.threads import own_generators, side_by_side, thread_map
from .agglomeration import Items, agglomerate
from .levels import GraphLevels
from .nodes import tree_of
from .routes import Linked, Route
from .stability import Ordered, ordered, stability, voted

log = logging.getLogger(__name__)

UNSTABLE = 0.8  # under this stability, two seeds agree at about 0.7
NO_GRAPH_LEVELS = GraphLevels(np.empty(0), np.empty(0))


@dataclass(frozen=True)
class Start:
    linked: Linked
    capacity: Capacity
    rows: GraphRows
    graph: AnchorGraph
    cluster: ndarray  # of each anchor, within its region
    sets: list[Ordered]  # the tree that each set of anchors makes alone
    candidates: GraphLevels
    finest: float = 0  # the resolution up to which its clusters may be opened
    finer: ndarray | None = None  # the communities at that one, if it is above their own


def find_start(
    linked: Linked,
    source: GraphSource,
    capacity: Capacity,
    threads: int,
    rng: Generator,
) -> Start | None:
    """The graph grows until it has room for its clusters. None if the rows are too few for one."""
    while start := _start(linked, source, capacity, threads, rng):
        needed = _needed(start, source, threads, rng) if linked.route == Route.GRAPH else 0
        if not (larger := capacity.grown(needed)):
            if capacity.is_crowded(needed) and capacity.anchors >= capacities.MAX_ANCHORS:
                log.warning(
                    f"the anchor graph is at its limit of {capacity.anchors:,} anchors, and there "
                    "may be more clusters than it can hold. Cluster the rows of each cluster of a "
                    "coarse level by themselves"
                )
            break
        capacity = larger
    return start


def is_unstable(start: Start, threads: int) -> bool:
    """Whether the sets of anchors fail to find the mixture's clusters again, by their rows or by
    their count. A large cluster, sound or not, would hide many small ones from the first.
    """
    regions = np.arange(start.linked.regions)
    parent, node = tree_of(np.column_stack([regions[:-1], regions[1:]]))  # any tree of them will do
    own = stability(ordered(parent, node[start.rows.region]), start.sets, threads)[node]
    rows = np.bincount(start.rows.region, minlength=len(regions))
    seen = rows >= min(rows.sum() / start.graph.anchors.starts[1], rows.max())  # an anchor's share
    return bool(min(np.average(own, weights=rows), own[seen].mean()) < UNSTABLE)


def _start(
    linked: Linked,
    source: GraphSource,
    capacity: Capacity,
    threads: int,
    rng: Generator,
) -> Start | None:
    assert isinstance(linked.model, MixtureModel)
    rows = graph_rows(source, capacity.rows, linked.model, linked.isolated, rng)
    if not has_graph(rows.even):
        return None
    graph = _graph_of(rows, source, min(capacity.anchors, rows.even // ROWS_PER_ANCHOR), rng)
    capacity = replace(capacity, added=max(int(graph.anchors.starts[1]) - capacity.anchors, 0))
    start = Start(
        linked, capacity, rows, graph, np.zeros(len(graph.volume), int), [], NO_GRAPH_LEVELS
    )
    if linked.route == Route.GRAPH:
        return _by_communities(start, source.rows, threads, rng)
    return replace(start, sets=_own_trees(threads, _own_graphs(start)))


def _graph_of(rows: GraphRows, source: GraphSource, count: int, rng: Generator) -> AnchorGraph:
    """Each set has `count` anchors from the evenly drawn rows, and a few in each niche."""
    points = rows.points[: rows.even]
    even = rows.resident if rows.even == len(rows.points) else source.rows.spread(points)
    seeds = nearest_rows(even, source.seeds[: ANCHOR_SETS * count])
    starts = first_anchors(points, even, seeds, count, rng)
    if rows.niche.max() >= 0:
        starts = [np.union1d(own, niche_anchors(rows.niche, rng)) for own in starts]
    return build_graph(
        rows.points, rows.resident, starts, router_for(source.rows), source.rows.shape[0]
    )


def _own_graphs(start: Start) -> list[AnchorGraph]:
    return [start.graph.of_set(index, start.rows.resident) for index in range(ANCHOR_SETS)]


def _by_communities(start: Start, rows: DistributedRows, threads: int, rng: Generator) -> Start:
    graph, points, resolutions = start.graph, start.rows.points, start.capacity.resolutions
    ours, theirs = own_generators(rng, 2)
    joint_rng, *set_rngs = own_generators(ours, 1 + ANCHOR_SETS)
    anchors = int(graph.anchors.starts[1])
    judged = points[: min(start.capacity.judged, start.rows.even)]
    fewer = min(anchors, max(capacities.MIN_ANCHORS, min(anchors // 4, capacities.USUAL_ANCHORS)))

    @cache
    def pieces() -> ndarray:
        return connected_components(graph.edges, connection="strong")[1]

    def gaussian_of(count: int, rng: Generator) -> ndarray:
        some = points[: len(points) * count // anchors]
        like = some, pieces()[graph.nearest[: len(some), 0]], count, resolutions
        return gaussian_levels(*like, rows.spread, router_for(rows), rng, threads)

    def witnesses() -> tuple[ndarray, tuple[list[SetLevels], ndarray]]:
        of_sets = _own_graphs(start), len(judged), resolutions, set_rngs, threads
        small = partial(gaussian_of, fewer, theirs if fewer == anchors else theirs.spawn(1)[0])
        return side_by_side(threads, small, partial(set_levels, *of_sets))

    of_all = partial(joint_levels, graph, judged, resolutions, joint_rng, threads)
    seen, joint = side_by_side(threads, witnesses, of_all)
    gaussian, found = seen[0], with_merit(*joint, *seen[1], resolutions)
    own = [one.graph for one in found.sets]
    # A small Gaussian settles clear cases. With more anchors its cuts would be thinner, by at most
    # the square root, as in a plane.
    if fewer < anchors and cut_ratio(found, gaussian) * np.sqrt(anchors / fewer) >= UNIMODAL_CUT:
        gaussian = gaussian_of(anchors, theirs)
    if cut_ratio(found, gaussian) >= UNIMODAL_CUT:
        gaps = level_of_gaps(found, gaussian)
        piece = pieces() if gaps is None else found.joint[gaps]
        if beats_gaussian(found, gaussian):  # a close call, so that level is a rival
            best = [found.best]
            start = replace(
                start, candidates=GraphLevels(found.concentration[best], found.merit[best])
            )
        linked = replace(start.linked, route=Route.CLOUD)
        return replace(start, linked=linked, cluster=piece, sets=_own_trees(threads, own))
    sets = _own_trees(threads, own, [one.communities[found.best] for one in found.sets])
    candidates = GraphLevels(found.concentration, found.merit)
    start = replace(start, cluster=found.joint[found.best], sets=sets, candidates=candidates)
    finer = found.joint[found.finest] if found.finest > found.best else None
    return replace(start, finest=float(resolutions[found.finest]), finer=finer)


def _own_trees(
    threads: int, graphs: list[AnchorGraph], *communities: list[ndarray]
) -> list[Ordered]:
    """Each runs on any thread, and so on the host."""

    def own_tree(graph: AnchorGraph, *communities: ndarray) -> Ordered:
        items = Items(graph.edges, graph.anchors.centers, graph.volume, graph.sigma2)
        everything, share = np.zeros(len(graph.volume), int), -(-threads // len(graphs))
        tree = agglomerate(items, [*communities, everything], partial(CpuBackend, pool=None))
        return ordered(tree.parent, tree.node[voted(graph, tree, None, share)])

    return thread_map(threads, own_tree, graphs, *communities)


def _needed(start: Start, source: GraphSource, threads: int, rng: Generator) -> int:
    """The clusters that the even anchors should be able to hold, as far as this graph can tell."""
    if start.linked.route == Route.CLOUD:
        rows = shuffled(source.sample.rows, NEARNESS_ROWS, rng)
        if hides_clusters(rows, source.rows.spread, rng, threads):
            return start.capacity.anchors // 2
    clusters = np.count_nonzero(np.bincount(start.cluster, start.graph.volume))
    return int(clusters) - start.capacity.added // ANCHORS_PER_CLUSTER
