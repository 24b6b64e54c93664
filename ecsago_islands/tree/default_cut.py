"""The default cut: the starting level, its clear parts, and the groups that are far."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy import ndarray

from .. import sizing
from ..backends.passes import Spread
from ..graph.outliers import far_from_anchors, far_groups
from ..utils.threads import side_by_side
from . import cuts
from .agglomeration import Dendrogram, Items, Links, agglomerate, links_of
from .gaussian import without_chance, without_halved
from .nodes import level_nodes, totals, under
from .routes import Route
from .stability import Ordered, ordered, stability, voted
from .start import Start
from .tails import without_tails

# If the clusters that are opened hold this share of the rows, the finer level replaces the start.
# Seeds agree on its communities better than on the forks.
MOST_ROWS = 0.5
TRIALS = 3  # a part that fails its tests may be a piece of a larger one, which passes


@dataclass(frozen=True)
class DefaultCut:
    tree: Dendrogram  # in which the regions are a level, and so are the clusters
    cluster: ndarray  # of each item
    far: ndarray  # whether that is far from all others, and so stands even if it is small
    floor2: ndarray  # of each anchor, as in `Voters`
    far2: ndarray


@dataclass(frozen=True)
class _Measured:
    """The dendrogram of the starting level, and what is known of each of its nodes."""

    tree: Dendrogram
    rows: Ordered
    stability: ndarray
    links: Links
    gaps: ndarray  # of each fork
    size: ndarray  # in rows of the input, as estimated
    least: int  # the size that a cluster needs


def default_cut(
    start: Start,
    items: Items,
    region: ndarray,
    sizes: sizing.LeastSizes,
    spread: Spread,
    threads: int,
) -> DefaultCut:
    """`region` is each item's."""
    bare = 0 * region[len(start.cluster) :]
    first = _numbered(np.append(start.cluster, bare) * start.linked.regions + region)
    tree = agglomerate(items, [first, region], spread, threads)
    top, level = region_nodes(tree, region), level_nodes(tree.parent, first.max() + 1)
    nodes = _measured(start, items, tree, top, sizes.usual, threads)

    even, size = ordered(tree.parent, nodes.rows.node[: start.rows.even]), nodes.size
    clusters = without_halved(start.rows.points, even, _opened(start, nodes, level), level, top)
    if (
        start.finer is not None
        and size[np.setdiff1d(level, clusters)].sum() >= MOST_ROWS * size[level].sum()
    ):
        finer = replace(start, cluster=start.finer, finest=0, finer=None)
        return default_cut(finer, items, region, sizes, spread, threads)
    cluster = under(tree.parent, np.append(clusters, _parts(start, nodes, clusters)))[tree.node]
    cluster, far, floor2, far2 = _with_far_groups(start, items, nodes, cluster, sizes, spread)

    if not cluster.max() == first.max() == _numbered(cluster * len(first) + first).max():
        tree = agglomerate(items, [cluster, region], spread, threads)
    return DefaultCut(tree, cluster, far, floor2, far2)


def _measured(
    start: Start, items: Items, tree: Dendrogram, top: ndarray, least: int, threads: int
) -> _Measured:
    size = totals(tree.parent, tree.node, items.rows)

    def by_rows() -> tuple[Ordered, ndarray]:
        reached = voted(start.graph, tree, top[start.rows.region], threads)
        rows = ordered(tree.parent, tree.node[reached])
        return rows, stability(rows, start.sets, threads)

    by_items = partial(links_of, tree, items.edges), partial(cuts.gaps, tree, items, size)
    (rows, stable), (links, gaps) = side_by_side(
        threads, by_rows, lambda: side_by_side(threads, *by_items)
    )
    return _Measured(tree, rows, stable, links, gaps, size, least)


def _opened(start: Start, nodes: _Measured, level: ndarray) -> ndarray:
    parent, size, stable = nodes.tree.parent, nodes.size, nodes.stability >= cuts.LEAST_STABILITY
    clear = stable[1::2] & stable[2::2] & (nodes.gaps >= cuts.CLEAR_GAP)
    clear &= size[parent[1::2]] >= cuts.LARGE_BRANCH * size[0]
    slight = np.minimum(size[1::2], size[2::2]) < nodes.least  # such a side will rejoin the other
    loose = cuts.closeness(nodes.links) < start.finest * _is_free(start)
    return cuts.opened(parent, level, clear & loose, slight & loose)


def _parts(start: Start, nodes: _Measured, clusters: ndarray) -> ndarray:
    """The nodes to cut out of the `clusters`."""
    tree, size, points = nodes.tree, nodes.size, start.rows.points
    needed = cuts.needed_apartness(size) if _is_free(start) else cuts.BEYOND_DOUBT
    apart = (nodes.stability >= cuts.LEAST_STABILITY) * cuts.apartness(nodes.links) / needed
    apart *= nodes.rows.end - nodes.rows.first >= sizing.MIN_CLUSTER  # one may stand for many
    parts = np.empty(0, int)
    for _ in range(TRIALS):
        tried = cuts.apart_nodes(tree.parent, clusters, apart, size, nodes.least)
        new = without_tails(start.graph, start.rows, tree, nodes.rows, np.setdiff1d(tried, parts))
        new = without_chance(points, nodes.rows, clusters, new)
        parts = np.union1d(np.intersect1d(tried, parts), new)
        if len(parts) == len(tried):
            break
        apart[under(tree.parent, np.setdiff1d(tried, parts)) >= 0] = 0
    return parts


def _is_free(start: Start) -> bool:
    """Whether the graph alone decides. Where all columns tie it must not: each rare value is a
    sheet, which stands apart without being a cluster.
    """
    return start.linked.route == Route.GRAPH and not start.rows.gridded


def _with_far_groups(
    start: Start,
    items: Items,
    nodes: _Measured,
    cluster: ndarray,
    sizes: sizing.LeastSizes,
    spread: Spread,
) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """The last four fields of `DefaultCut`. A far group of under `sizes.far` rows becomes noise."""
    graph, anchors, far = start.graph, len(start.cluster), np.zeros(len(cluster), bool)
    large = np.bincount(cluster, items.rows)[cluster] >= sizes.usual

    def scales(standing: ndarray) -> tuple[ndarray, ndarray]:
        return far_from_anchors(graph, start.rows.points, np.where(standing, cluster, -1)[:anchors])

    floor2, far2 = scales(large)
    if start.linked.judged_by_anchors.any():
        group = cuts.isolated_groups(nodes.tree, nodes.links, nodes.size, sizes.usual)
        gap2, rows = (
            far_groups(graph, group[:anchors], far2, spread),
            np.bincount(group + 1, items.rows),
        )
        far[:anchors] = (gap2 > 0) & (rows[group[:anchors] + 1] >= sizes.far)
        if far.any():
            cluster = np.where(far, cluster.max() + 1 + group, cluster)
            floor2, far2 = scales(large | far)
        floor2 = np.maximum(floor2, gap2 * ~far[:anchors])
    return _numbered(cluster), far, floor2, far2


def region_nodes(tree: Dendrogram, region: ndarray) -> ndarray:
    """The node of each region, given each item's."""
    nodes, start = level_nodes(tree.parent, region.max() + 1), np.empty(region.max() + 1, np.int32)
    start[region] = nodes[under(tree.parent, nodes)[tree.node]]
    return start


def _numbered(names: ndarray) -> ndarray:
    return np.unique(names, return_inverse=True)[1]
