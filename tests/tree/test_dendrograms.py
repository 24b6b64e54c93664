"""Building, matching and pruning trees, against their definitions."""

from itertools import combinations
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from support.trees import random_graph, random_tree

from ecsago_islands.backends.reference import ReferenceBackend
from ecsago_islands.graph.scores import mean_agreement
from ecsago_islands.sizing import LeastSizes
from ecsago_islands.tree import cuts
from ecsago_islands.tree.agglomeration import Items, agglomerate, links_of
from ecsago_islands.tree.default_cut import DefaultCut
from ecsago_islands.tree.nodes import level_nodes, totals, under
from ecsago_islands.tree.pruning import prune
from ecsago_islands.tree.stability import ordered, stability
from ecsago_islands.tree.ward import fork_gains

seeds = st.integers(0, 2**32)


def tree_over(edges, *groupings, centers=None, threads=1):
    count = edges.shape[0]
    centers = np.arange(count)[:, None] if centers is None else centers
    items = Items(csr_array(edges, dtype=np.float32), centers, np.ones(count), np.zeros(count))
    return agglomerate(items, [*groupings, np.zeros(count, int)], ReferenceBackend, threads)


def level(tree, clusters):
    return under(tree.parent, level_nodes(tree.parent, clusters))[tree.node]


def members(parent, node):
    """Nodes by things: whether each thing, at the given node, lies under each node."""
    return np.array([under(parent, [one])[node] == 0 for one in range(len(parent))])


def within_squares(points, group):
    return sum(points[group == one].var(axis=0).sum() * (group == one).sum() for one in set(group))


@given(seeds, st.integers(2, 12))
def test_rounds_of_merges_give_the_tree_of_one_closest_pair_at_a_time(seed, count):
    edges, group = random_graph(seed, count)[0], np.arange(count)
    tree, volume = tree_over(edges), edges.sum(axis=1)

    def closeness(pair):
        a, b = (group == name for name in pair)
        return edges[a][:, b].sum() / volume[a].sum() / volume[b].sum()

    found = cuts.closeness(links_of(tree, csr_array(np.float32(edges))))
    for clusters in range(count - 1, 0, -1):
        a, b = max(combinations(set(group), 2), key=closeness)
        assert found[clusters - 1] == pytest.approx(closeness((a, b)), rel=1e-4)
        group[group == a] = b
        assert mean_agreement([group, level(tree, clusters)]) == 1


@given(seeds, st.integers(2, 30), st.integers(2, 9))
def test_threads_share_the_merges_without_changing_them(seed, count, threads):
    edges, group = random_graph(seed, count)[0], np.arange(count) % 3
    with patch("ecsago_islands.graph.communities.THREAD_EDGES", 1):
        one, several = (tree_over(edges, group, threads=own) for own in (1, threads))
    assert np.array_equal(one.parent, several.parent) and np.array_equal(one.node, several.node)


def test_groups_that_share_rows_merge_before_near_ones_that_do_not():
    edges = np.zeros((4, 4))
    edges[0, 3] = edges[3, 0] = 0.1
    tree = tree_over(edges, centers=np.c_[[0.0, 1, 3, 50]])
    found = [level(tree, count)[:, None] == level(tree, count) for count in (3, 2)]
    assert [np.argwhere(np.triu(same, 1)).tolist() for same in found] == [
        [[0, 3]],
        [[0, 3], [1, 2]],
    ]


@given(seeds, st.integers(2, 9))
def test_unconnected_groups_merge_by_the_least_rise_in_the_sum_of_squares(seed, count):
    points, finer = np.random.default_rng(seed).random((count, 3)), np.arange(count)
    tree = tree_over(np.zeros((count, count)), centers=points)
    for clusters in range(count - 1, 0, -1):
        merges = (np.where(finer == a, b, finer) for a, b in combinations(set(finer), 2))
        least, finer = min(within_squares(points, one) for one in merges), level(tree, clusters)
        assert within_squares(points, finer) == pytest.approx(least, rel=1e-5)


def test_thousands_of_groups_merge_with_their_own_kind_first():
    rng, kind = np.random.default_rng(0), np.arange(2100) % 300
    points = np.float32(30 * rng.normal(size=(300, 8))[kind] + rng.normal(size=(2100, 8)))
    tree = tree_over(csr_array((2100, 2100)), centers=points)
    gains = fork_gains(tree.parent, tree.node, points, np.ones(2100))
    assert mean_agreement([kind, level(tree, 300)]) == 1
    for count in (1, 40, 300, 1000):
        expected = pytest.approx(gains[count - 1 :].sum(), 1e-4)
        assert within_squares(points, level(tree, count)) == expected


@given(seeds)
def test_each_grouping_is_a_level_even_where_no_edge_holds_a_group_together(seed):
    edges, fine = random_graph(seed, 40)[0], np.random.default_rng(seed).permutation(40) % 8
    tree = tree_over(edges * (edges > 0.001), fine, fine // 4)
    assert (
        mean_agreement([fine, level(tree, 8)]) == mean_agreement([fine // 4, level(tree, 2)]) == 1
    )


@given(seeds)
def test_a_nodes_leak_is_its_conductance(seed):
    tree = tree_over(edges := random_graph(seed, 15)[0])
    leaks = [
        edges[own][:, ~own].sum() / edges[own].sum() for own in members(tree.parent, tree.node)
    ]
    assert np.allclose(links_of(tree, csr_array(np.float32(edges))).leak, leaks, atol=1e-5)


@given(seeds, st.integers(1, 20), st.integers(1, 60))
def test_stability_is_the_best_jaccard_index_wherever_that_is_over_a_half(seed, tips, rows):
    rng, parents = np.random.default_rng(seed), [random_tree(seed + i, tips) for i in (0, seed % 2)]
    tip = rng.integers(tips, size=rows)
    moved = np.where(rng.random(rows) < 0.2, rng.permutation(tip), tip)
    trees = [
        (one, level_nodes(one, tips)[own]) for one, own in zip(parents, (tip, moved), strict=True)
    ]
    ours, theirs = (members(*tree).astype(int) for tree in trees)
    both = ours @ theirs.T
    best = (both / np.maximum(ours.sum(axis=1)[:, None] + theirs.sum(axis=1) - both, 1)).max(axis=1)
    found = stability(ordered(*trees[0]), [ordered(*trees[1])], 1)
    assert np.all(found <= best + 1e-12)
    assert np.allclose(found[best > 0.5], best[best > 0.5])


@given(seeds, st.integers(5, 60))
def test_pruning_keeps_the_large_nodes_and_leaves_no_small_cluster_in_a_level(seed, least):
    rng, edges = np.random.default_rng(seed), random_graph(seed, 60)[0]
    edges, cluster = edges * (edges > 0.001), rng.permutation(60) % 3
    tree, counts = tree_over(edges, cluster), rng.integers(12, size=60)
    links, unused = links_of(tree, csr_array(np.float32(edges))), np.empty(0)
    cut = DefaultCut(tree, cluster, np.zeros(60, bool), unused, unused)
    pruned = prune(cut, links, rng.random((60, 2)), counts, 1, LeastSizes(least, least))

    size, before = (
        totals(pruned.parent, pruned.leaf, counts),
        totals(tree.parent, tree.node, counts),
    )
    assert size[0] == counts.sum() and size.min() >= 5
    assert size[: 2 * pruned.levels - 1].min() >= least
    assert pruned.levels == 1 + (before[1:].reshape(-1, 2).min(axis=1) >= least).sum()
    if np.bincount(cluster, counts).min() >= least:
        assert mean_agreement([cluster, level(pruned.whole, pruned.default)]) == 1
