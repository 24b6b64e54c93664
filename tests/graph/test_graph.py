"""The anchor graph, its communities and their scores, mostly worked by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score
from support.passes import opened

from ecsago_islands.backends.cpu.anchors import vote
from ecsago_islands.backends.passes import Anchors, Overlaps
from ecsago_islands.backends.reference import ReferenceBackend
from ecsago_islands.config import Config
from ecsago_islands.graph.anchors import build_graph, first_anchors
from ecsago_islands.graph.communities import (
    community_levels,
    contracted,
    cut_and_concentration,
    walk,
)
from ecsago_islands.graph.scores import mean_agreement, quick_silhouette, silhouette
from ecsago_islands.mixture.suitability import clusters_are_round, dimension
from ecsago_islands.tree.diagnosis import warn_if_doubtful

seeds = st.integers(0, 2**32)


def two_triangles():
    """Nodes 0 to 2 and 3 to 5, with one more edge from 2 to 3."""
    edges = np.kron(np.eye(2), 1 - np.eye(3))
    edges[2, 3] = edges[3, 2] = 1
    return csr_array(np.float32(edges))


def all_groupings(count):
    found = [[]]
    for _ in range(count):
        found = [[*names, name] for names in found for name in range(max(names, default=-1) + 2)]
    return np.array(found)


def random_graph(seed):
    rows = np.random.default_rng(seed).random((300, 2), np.float32)
    return build_graph(rows, ReferenceBackend(rows), [np.arange(40), np.arange(40, 80)]), rows


def test_a_row_weighs_its_anchors_by_their_lead_over_the_fifth(backend_name):
    # From 0, the d² are 1, 4, 9, 16 and 25, so the leads are 24, 21, 16, 9 and 0.
    anchors = Anchors(np.float32([[9], [1], [-2], [3], [4], [-5]]), np.array([0, 6]))
    with opened(backend_name, np.zeros((1, 1), np.float32)) as rows:
        nearest, weights = rows.anchor_weights(anchors)
    assert nearest.tolist() == [[1, 2, 3, 4, 5]]
    assert np.allclose(weights, np.array([[24, 21, 16, 9, 0]]) / 70)
    assert vote(nearest, weights, np.int32([0, 0, 1, 1, 2, 0])).tolist() == [1]


def test_equally_far_anchors_share_a_row_and_the_first_wins_the_tie(backend_name):
    anchors = Anchors(np.eye(6, dtype=np.float32), np.array([0, 6]))
    with opened(backend_name, np.zeros((1, 6), np.float32)) as rows:
        nearest, weights = rows.anchor_weights(anchors)
    assert np.allclose(weights, 0.2)
    assert vote(nearest, weights, np.int32([2, 0, 0, 2, 1, 1])).tolist() == [2]


def test_every_set_gets_its_own_share_of_the_niches_and_reaches_far_rows():
    rng = np.random.default_rng(0)
    rows = np.float32(np.append(rng.random(999), 1000))[:, None]
    sets = first_anchors(rows, ReferenceBackend(rows), np.arange(8), 10, rng)
    assert [len(set(own)) for own in sets] == [10] * 4
    assert set(range(8)) <= set(np.concatenate(sets))
    assert all(2 <= np.count_nonzero(own < 8) < 8 for own in sets)
    assert all(999 in own for own in sets)


def test_the_anchors_volumes_sum_to_the_rows():
    graph, rows = random_graph(0)
    graphs = graph, *(graph.of_set(index, ReferenceBackend(rows)) for index in range(2))
    assert [one.volume.sum() for one in graphs] == pytest.approx([300] * 3)


@pytest.mark.parametrize(("columns", "sets"), [(1, 1), (130, 3)])
def test_the_means_of_groups_are_the_same_on_every_backend(backend_name, columns, sets):
    rng = np.random.default_rng(0)
    rows, group = np.float32(rng.normal(5, 1, (3001, columns))), rng.integers(-1, 40, (3001, sets))
    with opened(backend_name, rows) as backend, opened("cpu", rows, block_rows=384) as streamed:
        means = backend.group_means(group, 42)
        assert np.array_equal(means, streamed.group_means(group, 42))
    assert np.allclose(means, ReferenceBackend(rows).group_means(group, 42), rtol=1e-6, atol=0)


def test_edges_match_the_reference(backend_name, monkeypatch):
    if backend_name == "cuda":
        monkeypatch.setattr("ecsago_islands.backends.cuda.graph.BATCH_TERMS", 5000)
    rows = np.random.default_rng(0).random((2000, 3), np.float32)
    centers = np.vstack([rows[:300], rows[:3] + 9, rows[300:700]])  # three have no rows
    lists = ReferenceBackend(rows).anchor_weights(Anchors(centers, np.array([0, 303, 703])))
    overlaps = Overlaps(np.int32(lists[0]), np.float32(lists[1]), np.float32(centers[:, 0] / 10))
    expected = ReferenceBackend(rows).edges(overlaps, 0, 703).toarray()
    with opened(backend_name, rows) as backend:
        whole, part = (backend.edges(overlaps, *ends).toarray() for ends in ((0, 703), (99, 303)))
    assert np.allclose(whole, expected, rtol=1e-5, atol=1e-6) and expected.any()
    assert np.array_equal(whole, whole.T) and np.array_equal(part, whole[99:303])


def test_a_nodes_depth_is_the_chance_that_three_steps_stay_in_its_cluster():
    # For an inner node and the one on the border: 1 and 2/3 after one step, then 5/6 and 2/3.
    depth = walk(two_triangles(), np.int32([0, 0, 0, 1, 1, 1]), 3)[0]
    assert np.allclose(depth[:3], [3 / 4, 3 / 4, 5 / 9], atol=1e-3)


def test_the_communities_of_two_triangles():
    graph, rng = two_triangles(), np.random.default_rng(0)
    coarse, usual, fine = community_levels(graph, np.array([0.1, 1, 10]), rng)
    assert (len(set(coarse)), len(set(fine))) == (1, 6)
    assert adjusted_rand_score(usual, [0, 0, 0, 1, 1, 1]) == 1
    assert contracted(graph, usual).toarray().tolist() == [[6, 1], [1, 6]]
    assert np.allclose(cut_and_concentration(graph, usual), [1 / 7, 1 / 2])
    losses = [cut_and_concentration(graph, np.int32(names)).sum() for names in all_groupings(6)]
    assert min(losses) == pytest.approx(1 / 7 + 1 / 2)


@given(seeds)
def test_the_count_of_communities_never_falls_as_the_resolution_rises(seed):
    graph, rng = random_graph(seed)[0], np.random.default_rng(seed)
    levels = community_levels(graph.edges, 2.0 ** np.arange(-3, 5), rng)
    assert np.all(np.diff(levels.max(axis=1)) >= 0)
    assert all(len(set(level)) == level.max() + 1 for level in levels)


def test_a_sample_of_very_many_clusters_gets_a_fair_silhouette_and_no_warning(caplog):
    rng = np.random.default_rng(0)
    labels = rng.integers(5000, size=4000)
    centers, scatter = rng.normal(size=(5000, 32))[labels], rng.normal(size=(4000, 32))
    assert silhouette(centers + scatter / 100, labels) > 0.9
    warn_if_doubtful(None, np.ones(5000), centers + scatter, labels, Config())
    assert not caplog.messages


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_agreement_is_scikit_learns_adjusted_rand_index(pairs):
    a, b = np.array(pairs).T
    assert mean_agreement([a, b]) == pytest.approx(adjusted_rand_score(a, b), abs=1e-9)


def test_the_silhouette_without_pairs_of_rows():
    # Each row is at 0 from its own cluster, and at 4 from the other.
    rows, labels = np.c_[[0.0, 0, 0, 4, 4, 4]], np.repeat([0, 1], 3)
    assert quick_silhouette(rows, labels) == 1
    assert quick_silhouette(rows, np.tile([0, 1], 3)) < 0


@pytest.mark.parametrize("directions", [2, 3, 10, 100])
def test_the_dimension_of_a_round_cloud_in_more_columns(directions):
    quartets = np.random.default_rng(0).normal(size=(4096, 4, directions))
    padded = np.pad(quartets, ((0, 0), (0, 0), (0, 20)))
    assert dimension(padded) == pytest.approx(directions, rel=0.08, abs=0.3)


@pytest.mark.parametrize("columns", [4, 16, 64])
def test_a_round_cloud_is_round_whatever_its_tails(columns):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4000, columns))
    for cloud in (rows, rows / np.sqrt(rng.chisquare(4, (4000, 1))), rng.random(rows.shape)):
        assert clusters_are_round(cloud, np.zeros(4000, int), columns, rng)


def test_a_cluster_with_a_long_minority_is_not_round():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(8000, 50))
    rows[:1200, :2] *= 6
    assert dimension(rng.permutation(rows).reshape(-1, 4, 50)) > 0.85 * 50  # the median misses it
    assert not clusters_are_round(rows, np.zeros(8000, int), 50, rng)
