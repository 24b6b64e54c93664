"""From the base model to the tree: graph, dendrogram, default cut, counts, and levels."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.sparse import csr_array

from ..backends.device import Device
from ..backends.factory import open_front_steps
from ..backends.passes import Passes, Voters
from ..config import Config
from ..graph.capacity import USUAL_ANCHORS, capacity_for
from ..graph.communities import contracted
from ..graph.rows import GraphSource
from ..parallel.rows import DistributedRows
from ..sizing import MIN_CLUSTER, LeastSizes, rare_cluster_size
from ..utils.geometry import group_moments
from ..utils.threads import side_by_side
from .agglomeration import Dendrogram, Items, agglomerate, links_of
from .default_cut import default_cut, region_nodes
from .front.search import reordered
from .levels import Levels, marked_levels, wanted_count
from .model import Forks, Tree, TreeAnchors, TreeModel
from .nodes import layout, level_nodes, totals, under
from .pruning import Pruned, prune
from .routes import Linked, Route
from .stability import ordered, stability, voted
from .start import NO_GRAPH_LEVELS, Start, find_start, is_unstable
from .ward import fork_gains

RESOLVING_ANCHORS = 10  # of each set in a cluster; with fewer, its rows all lean on others'


@dataclass(frozen=True)
class Clustering:
    model: TreeModel  # at the run's own level
    levels: Levels
    route: str


@dataclass(frozen=True)
class Grown:
    """A tree, and what it was made from."""

    linked: Linked
    start: Start | None  # None where there is no graph
    items: Items
    dendrogram: Dendrogram
    forks: Forks
    voters: Voters | None
    counts: ndarray  # of the rows that descend to each item
    pruned: Pruned
    reached: ndarray | None = None  # the item that each of the graph's rows descends to


def grow_tree(
    linked: Linked,
    source: GraphSource,
    config: Config,
    min_size: int,
    device: Device,
    rng: Generator,
) -> Clustering | None:
    """None if the mixture's round clusters prove unstable. The tree does not depend on the level
    that is asked for, unless it falls short of that.

    Very many clusters of the mixture get no graph, unless a finer level is asked for.
    """
    rows, threads, found = source.rows, device.threads, linked.route != Route.GRAPH
    min_size = min_size if found else rare_cluster_size(min_size, config)
    sizes = LeastSizes(min_size, config.min_cluster_size or min(min_size, MIN_CLUSTER))
    niches = source.niches.count if source.niches else 0
    capacity = capacity_for(linked.regions if found else niches, rows.shape, found)
    wanted = (
        not found
        or capacity.anchors <= USUAL_ANCHORS
        or wanted_count(config, linked.regions) > linked.regions
    )
    start = find_start(linked, source, capacity, threads, rng) if wanted else None
    if start and linked.route == Route.ROUND and is_unstable(start, threads):
        return None
    grown = _over_anchors(start, rows, sizes, threads) if start else _over_regions(linked, rows)

    asked = round(wanted_count(config, grown.pruned.default))
    possible = grown.pruned.levels < asked <= rows.shape[0] // min_size
    larger = start.capacity.grown(asked) if start and possible else None
    if larger and (start := find_start(linked, source, larger, threads, rng)):
        grown = _over_anchors(start, rows, sizes, threads)
    if config.front and grown.start:
        with open_front_steps(device) as steps:
            grown = replace(grown, pruned=reordered(grown.pruned, grown.items.edges, rng, steps))
    return _finished(grown, source.sample.rows, config, threads)


def ward_tree(linked: Linked, rows: DistributedRows, sample: Passes, config: Config) -> Clustering:
    """Mergers of the base model's clusters, and nothing finer."""
    return _finished(_over_regions(linked, rows), sample, config, 1)


def _over_regions(linked: Linked, rows: DistributedRows) -> Grown:
    centers, counts, sigma2 = _region_moments(linked)
    items = Items(csr_array((len(counts),) * 2, dtype=np.float32), centers, counts, sigma2)
    tree, regions = agglomerate(items, [], rows.spread), len(counts)
    pruned = Pruned(tree, regions, regions, regions)
    return Grown(linked, None, items, tree, Forks(tree.parent, tree.node), None, counts, pruned)


def _over_anchors(start: Start, rows: DistributedRows, sizes: LeastSizes, threads: int) -> Grown:
    linked, (items, region) = start.linked, _items(start)
    cut = default_cut(start, items, region, sizes, rows.spread, threads)
    tree, tip = cut.tree, layout(cut.tree.parent).first_tip[cut.tree.node]
    forks = Forks(tree.parent, region_nodes(tree, region))
    voters = Voters(start.graph.anchors, tip[: len(cut.far2)], cut.floor2, cut.far2)
    beside = (
        partial(links_of, tree, items.edges),
        partial(voted, start.graph, tree, forks.start[start.rows.region], threads),
    )
    counts, both = side_by_side(
        threads,
        lambda: rows.tip_counts(forks.descent(linked.model, voters, linked.judged_by_anchors))[tip],
        lambda: side_by_side(threads, *beside),
    )
    links, reached = both
    pruned = prune(cut, links, items.centers, counts, linked.regions, sizes)
    return Grown(linked, start, items, tree, forks, voters, counts, pruned, reached)


def _items(start: Start) -> tuple[Items, ndarray]:
    """The anchors, and then each region that has none. Also each one's region."""
    graph, region = start.graph, start.graph.commonest(start.rows.region)
    bare = np.setdiff1d(np.arange(start.linked.regions), region)
    own = graph.anchors.centers, graph.summed(start.rows.weight), graph.sigma2
    if not len(bare):
        return Items(graph.edges, *own), region
    centers, rows, sigma2 = (
        np.concatenate([ours, theirs[bare]], dtype=ours.dtype)
        for ours, theirs in zip(own, _region_moments(start.linked), strict=True)
    )
    edges = graph.edges.copy()
    edges.resize(len(rows), len(rows))
    return Items(edges, centers, rows, sigma2), np.append(region, bare)


def _region_moments(linked: Linked) -> tuple[ndarray, ndarray, ndarray]:
    """Each region's mean, its rows, and their mean d² from it."""
    model, rows = linked.model, np.bincount(linked.model.cluster, linked.owned)
    means, between = group_moments(model.centers, linked.owned, model.cluster)
    return means, rows, (between + np.bincount(model.cluster, linked.owned * model.sigma2)) / rows


def _finished(grown: Grown, sample: Passes, config: Config, threads: int) -> Clustering:
    linked, pruned, start = grown.linked, grown.pruned, grown.start
    parent, leaf = pruned.parent, pruned.leaf
    size = totals(parent, leaf, grown.counts)
    stable, beside = side_by_side(
        threads,
        lambda: _stability(grown, sample, threads),
        lambda: (_misfit(pruned, grown.items), _anchors(grown, threads)),
    )
    misfit, anchors = beside
    tree = Tree(parent, size.astype(np.int64), size, stable, 0 * parent)
    candidates = start.candidates if start else NO_GRAPH_LEVELS
    levels, own = marked_levels(tree, misfit, pruned.default, linked.regions, candidates, config)

    by_tip = leaf[np.argsort(layout(grown.dendrogram.parent).first_tip[grown.dendrogram.node])]
    model = TreeModel(linked.model, linked.owned, grown.forks, anchors, by_tip, tree.cut(own))
    route = Route.VALLEYS if linked.route == Route.GRAPH and not start else linked.route
    return Clustering(model, levels, route)


def _misfit(pruned: Pruned, items: Items) -> ndarray:
    """For each level, the share of the sum of squares that lies within its clusters."""
    gains = fork_gains(pruned.whole.parent, pruned.whole.node, items.centers, items.rows)
    squares = items.rows @ items.sigma2 + np.append(np.cumsum(gains[::-1])[::-1], 0)
    return squares[: pruned.levels] / squares[0]


def _anchors(grown: Grown, threads: int) -> TreeAnchors | None:
    if not (grown.voters and grown.start):
        return None
    pruned, count = grown.pruned, len(grown.voters.tip)
    finest = level_nodes(pruned.parent, pruned.levels).astype(np.int32)
    cluster = under(pruned.parent, finest)[pruned.leaf]
    edges = contracted(grown.items.edges, cluster, threads).tocoo()
    ends = np.column_stack([finest[edges.row], finest[edges.col]])
    measures = grown.items.sigma2[:count], grown.items.rows[:count], grown.linked.judged_by_anchors
    return TreeAnchors(grown.voters, *measures, ends, edges.data)


def _stability(grown: Grown, sample: Passes, threads: int) -> ndarray:
    """Of each node. A region may be too small for a set of anchors to resolve, or there may be
    none. Then it takes the mean membership of its rows in the `sample`, and so may those above it.
    """
    linked, start, parent, leaf = grown.linked, grown.start, grown.pruned.parent, grown.pruned.leaf
    region = under(grown.dendrogram.parent, grown.forks.start)[grown.dendrogram.node]
    labelling = linked.model.label(sample)
    own, each = labelling.labels + 1, linked.regions + 1
    held = np.bincount(own, labelling.membership, each) / np.maximum(
        np.bincount(own, None, each), 1
    )
    size = totals(parent, leaf, grown.counts)
    found = totals(parent, leaf, grown.counts * held[1 + region]) / np.maximum(size, 1)
    if start:
        matched = stability(ordered(parent, leaf[grown.reached]), start.sets, threads)
        regional = np.arange(len(parent)) < 2 * linked.regions - 1
        resolved = totals(parent, leaf) >= RESOLVING_ANCHORS * start.graph.anchors.sets
        found = np.where(regional & ~resolved, found, matched)
    found[0] = 1
    return np.minimum(found, 1)
