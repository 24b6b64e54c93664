from itertools import product

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score
from support import ROOT, blobs, read
from support.trees import random_graph, random_tree

from benchmarks.data import nested, planted
from ecsago_islands import ECSAGO
from ecsago_islands.backends.device import Device
from ecsago_islands.backends.factory import open_front_steps
from ecsago_islands.backends.front_steps import MOST_PARTS
from ecsago_islands.cli import main
from ecsago_islands.tree.agglomeration import Dendrogram
from ecsago_islands.tree.front.search import reordered, search_cuts
from ecsago_islands.tree.levels import Levels
from ecsago_islands.tree.nodes import layout, level_nodes, tree_of, under
from ecsago_islands.tree.pruning import Pruned

seeds = st.integers(0, 2**32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def objectives_of(edges, names):
    groups = [names == name for name in set(names)]
    inside = sum(edges[g][:, g].sum() for g in groups)
    return 1 - inside, sum(edges[g].sum() ** 2 for g in groups)


def searched(seed, count, steps, coarsest=1):
    """A tree that knows nothing of the graph."""
    edges, rng = random_graph(seed, count)[0], np.random.default_rng(seed)
    return search_cuts(edges, random_tree(seed, count), coarsest, rng, steps)


def all_cuts(parent, node=0):
    """Each as a list of nodes."""
    if not len(children := np.flatnonzero(parent == node)):
        return [[node]]
    return [[node], *(a + b for a, b in product(*(all_cuts(parent, one) for one in children)))]


@given(seeds, st.integers(1, 200))
@example(0, MOST_PARTS)
def test_scores_follow_the_definition(steps, seed, count):
    edges, rng = random_graph(seed, count)[0], np.random.default_rng(seed)
    genes = rng.integers([[0], [count // 2], [count - 1], [count]], count + 1, (4, count), np.int16)
    renamed = steps.put(genes)
    found = steps.score_groupings(renamed, steps.put(edges), steps.put(edges.sum(axis=1)))
    for names, new_names, objectives in zip(genes, *map(steps.get, (renamed, found)), strict=True):
        assert np.allclose(objectives, objectives_of(edges, names), 0, 1e-12)
        assert np.array_equal(new_names, (names[:, None] == names).argmax(axis=1))


@settings(max_examples=5)
@given(seeds)
def test_the_search_finds_the_cut_of_best_modularity_at_each_resolution(steps, seed):
    edges, parent = random_graph(seed, 12)[0], random_tree(seed, 12)
    tips = level_nodes(parent, 12)
    tips = tips[np.argsort(layout(parent).first_tip[tips])]
    possible = np.array(
        [objectives_of(edges, under(parent, cut)[tips]) for cut in all_cuts(parent)]
    )
    weights = np.array([[1, 1, 1], [0.5, 1, 2]])
    found = searched(seed, 12, steps)[1]
    assert np.allclose((found @ weights).min(axis=0), (possible @ weights).min(axis=0))


def test_every_individual_is_a_cut_below_the_coarsest_level(steps):
    opened, parent = searched(0, 40, steps, coarsest=5)[0], random_tree(0, 40)
    above = (parent[3::2] - 1) // 2  # the fork that made each later fork's node
    assert opened[:, :4].all() and not opened.all()
    assert np.all(opened[:, above] >= opened[:, 1:])


def test_the_forks_are_reordered_only_for_the_better(steps):
    """Of four pairs, one is joined weakly, and its fork comes last."""
    edges = np.kron(np.diag([0.01, 1, 1, 1]), 1 - np.eye(2)) + np.diag(
        np.repeat([1.99, 1, 1, 1], 2)
    )
    edges, merges = (
        csr_array(np.float32(edges)),
        [[0, 1], [2, 3], [4, 5], [6, 7], [0, 2], [4, 6], [0, 4]],
    )
    worse, rng = Pruned(Dendrogram(*tree_of(np.array(merges))), 8, 8, 4), np.random.default_rng(0)
    better = reordered(worse, edges, rng, steps)
    for level, apart in ((4, False), (5, True)):
        names = under(better.parent, level_nodes(better.parent, level))[better.leaf]
        assert (names[::2] != names[1::2]).tolist() == [apart, False, False, False]
    assert reordered(better, edges, rng, steps) is better


@pytest.mark.gpu
@pytest.mark.parametrize("count", [2, 45, MOST_PARTS])
def test_both_backends_find_the_very_same_front(count):
    with open_front_steps(Device("cpu")) as cpu, open_front_steps(Device("cuda")) as gpu:
        for ours, theirs in zip(searched(1, count, cpu), searched(1, count, gpu), strict=True):
            assert np.array_equal(ours, theirs)


@pytest.mark.parametrize("columns", [2, 40])
def test_groups_and_their_clusters_come_from_one_run(columns, backend_name):
    X, groups, clusters = nested(3, 4, columns, 3000, 0)
    fit = ECSAGO(backend=backend_name, random_state=0).fit(X)
    assert {3, 12} <= set(fit.distinct_levels_)
    assert adjusted_rand_score(groups, fit.predict(X, n_clusters=3)) >= 0.95
    assert adjusted_rand_score(clusters, fit.predict(X, n_clusters=12)) >= 0.95


def test_a_level_keeps_curves_whole():
    X, y = make_circles(2000, noise=0.04, factor=0.4, random_state=0)
    fit = ECSAGO(random_state=0).fit(X)
    assert adjusted_rand_score(y, fit.predict(X, n_clusters=2)) > 0.95


@pytest.mark.parametrize("options", [{"min_cluster_size": 150}, {"preset": "thesis"}], ids=str)
def test_every_level_has_its_count_by_falling_size_and_the_same_noise(options):
    X = planted(3000, 2, 5, 0.2, 10, 3, 0)[0] * [1, 3]
    fit = ECSAGO(random_state=0, **options).fit(X)
    assert np.array_equal(fit.labels_, ECSAGO(front=True, random_state=0, **options).fit_predict(X))
    assert len(fit.levels_) >= 4
    for level in fit.levels_:
        labels = fit.predict(X, n_clusters=level)
        sizes = np.bincount(labels[labels >= 0])
        assert len(sizes) == level
        assert np.all(np.diff(sizes) <= 0)
        assert sizes[-1] >= options.get("min_cluster_size", 1)
        assert np.array_equal(labels < 0, fit.labels_ < 0)


@pytest.mark.parametrize("X", [np.ones((30, 2)), [[0.0], [1.0]], blobs([400])[0]], ids=range(3))
def test_one_cluster_is_the_only_marked_level(X):
    fit = ECSAGO(random_state=0).fit(X)
    assert fit.distinct_levels_.tolist() == [1]
    fit.save("result.h5")
    assert main(["report", "result.h5"]) == 0


def test_the_commands_store_show_and_use_the_front(capsys, tmp_path):
    X, groups, _ = nested(3, 4, 2, 3000, 0)
    np.save("rows.npy", X)
    assert main(["rows.npy", "-o", "result.h5", "--front", "--seed", "0"]) == 0
    assert "most distinct: " in capsys.readouterr().out
    assert np.all(np.diff(read("result.h5", "front/misfit")) < 0)

    assert main(["predict", "result.h5", "rows.npy", "-o", "three.h5", "--clusters", "3"]) == 0
    assert "clusters  3\n" in capsys.readouterr().out
    assert adjusted_rand_score(groups, read("three.h5", "labels")) > 0.99
    assert np.all(read("three.h5", "membership") >= read("result.h5", "membership") - 1e-6)
    loaded = ECSAGO.load("result.h5")
    assert np.array_equal(loaded.predict(X, n_clusters=3), read("three.h5", "labels"))

    assert main(["predict", "result.h5", "rows.npy", "--clusters", "9999"]) == 0
    nearest = f"no level of 9999 clusters, so taking the nearest: {loaded.levels_[-1]}"
    assert nearest in capsys.readouterr().err
    assert main(["report", "result.h5", "-o", "page.html"]) == 0
    assert "From coarse to fine" in (tmp_path / "page.html").read_text()


def test_levels_are_stored_without_the_search_too(tmp_path):
    X = blobs()[0]
    np.save("rows.npy", X)
    (tmp_path / "front.toml").write_text("front = true")
    assert main(["rows.npy", "-o", "result.h5", "--config", "front.toml", "--no-front"]) == 0
    assert main(["predict", "result.h5", "rows.npy", "--clusters", "2"]) == 0
    with pytest.raises(ValueError, match="no other levels; cluster again"):
        ECSAGO.load(ROOT / "tests/formats/result-1.h5").predict(X, n_clusters=2)
    fit = ECSAGO(front=np.True_).fit(X)
    with pytest.raises(ValueError, match="n_clusters must be a whole number"):
        fit.predict(X, n_clusters="2")
    with pytest.raises(ValueError, match="front must be true or false"):
        ECSAGO(front=1).fit(X)


def test_long_stretches_of_levels_are_given_by_their_ends():
    for clusters, outline in ((np.r_[1:40], "1 to 39"), (np.r_[1:40, 42], "40 from 1 to 42")):
        assert (
            Levels(clusters, 1 / clusters, clusters == 7, 0).outline()
            == f"{outline} (most distinct: 7)"
        )


def test_a_stored_front_of_format_1_still_labels():
    fit = ECSAGO.load(ROOT / "tests/formats/result-1-front.h5")
    assert fit.levels_.tolist() == [1, 2, 3]
    assert fit.predict([[0, 0], [20, 20], [100, 100]], n_clusters=2).tolist() == [0, 0, 1]
