"""The tree as users meet it: its arrays, its levels, and what the default cut must not hide."""

import pickle
import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from support import COMMAND, ROOT, blobs, ellipsoid, execute, read, topics

from benchmarks.data import class_f1, many, nested, planted
from ecsago_islands import ECSAGO
from ecsago_islands.cli import main
from ecsago_islands.config import Config
from ecsago_islands.tree.diagnosis import more_to_see, warn_of_rival
from ecsago_islands.tree.levels import GraphLevels, marked_levels

X, Y = topics(2400, 12)
ROUTES = {
    "valleys": (planted(3000, 2, 5, 0.2, 10, 3, 0)[0], {}),
    "round": (many(6000, 20, 300, 0)[0], {}),
    "graph": (np.vstack([X, np.full(48, np.nan), np.full(48, 9)]), {}),
    "cloud": (ellipsoid(1500, 20), {}),
    "thesis": (blobs()[0], {"preset": "thesis"}),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(rows, seed=0, **options):
    return ECSAGO(random_state=seed, **options).fit(rows)


def assert_one_tree(tree, leaves, labels):
    tree, placed = pd.DataFrame(tree), leaves >= 0
    assert tree.parent[0] == -1 and (tree.parent < tree.index).all()
    assert not np.isin(leaves[placed], tree.parent).any()
    assert np.array_equal(np.where(placed, tree.label.to_numpy()[leaves], leaves), labels)
    below = np.bincount(tree.parent[1:], tree["size"][1:], len(tree))
    assert np.array_equal(tree["size"], below + np.bincount(leaves[placed], minlength=len(tree)))
    assert tree.stability.between(0, 1).all() and tree["size"].min() > 0


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_gives_one_tree_whose_levels_nest(route, backend_name):
    rows, options = ROUTES[route]
    model = fit(rows, backend=backend_name, **options)
    assert model.route_ == route
    assert list(model.tree_) == ["parent", "size", "stability", "label"]
    assert_one_tree(model.tree_, model.leaves_, model.labels_)
    assert np.array_equal(model.predict(rows, n_clusters=model.n_clusters_), model.labels_)
    counts = np.unique(np.geomspace(1, model.levels_[-1], 12).astype(int))
    for coarse, fine in pairwise(model.predict(rows, n_clusters=count) for count in counts):
        assert len(set(zip(coarse, fine, strict=True))) == len(set(fine))

    twin = pickle.loads(pickle.dumps(model))
    assert pd.DataFrame(twin.tree_).equals(pd.DataFrame(model.tree_))
    assert np.array_equal(twin.leaves_, model.leaves_) and twin.route_ == route
    assert np.array_equal(twin.predict(rows), model.labels_)


@pytest.mark.parametrize("layout", ["sharded", "replicated"])
def test_sizes_are_exact_over_more_rows_than_the_graph_has(layout, backend_name):
    np.save("rows.npy", rows := np.float32(blobs((60_000, 30_000, 300), 16)[0]))
    words = "rows.npy", "-o", "r.h5", "--seed", 0, "--backend", backend_name, "--layout", layout
    outcome = execute([*COMMAND, *words], ".", 2)
    assert outcome.returncode == 0, outcome.stderr
    tree = {name: read("r.h5", f"tree/{name}") for name in ("parent", "size", "stability", "label")}
    assert_one_tree(tree, read("r.h5", "leaves"), read("r.h5", "labels"))
    assert len(tree["size"]) > 500 and "route       round" in outcome.stdout
    assert np.array_equal(ECSAGO.load("r.h5").predict(rows[:9000]), read("r.h5", "labels")[:9000])


def test_with_sample_weights_sizes_count_rows_and_numbers_follow_weights():
    weights = np.where(Y == 3, 4, 1)
    model, level = (ECSAGO(random_state=0, n_clusters=k).fit(X, None, weights) for k in (None, 5))
    assert_one_tree(model.tree_, model.leaves_, model.labels_)
    assert np.mean(Y[model.labels_ == 0] == 3) > 0.9
    assert np.array_equal(model.predict(X, n_clusters=5), level.labels_)


@pytest.mark.parametrize("least", [None, 40])
def test_the_finest_level_has_clusters_of_about_the_least_size(least):
    model = fit(X, min_cluster_size=least)
    sizes, least = np.bincount(model.predict(X, n_clusters=model.levels_[-1])), least or 6
    assert least <= sizes.min() and np.median(sizes) < 2.5 * least


def test_a_level_has_one_numbering_in_the_run_predict_and_report(capsys, tmp_path):
    np.save("rows.npy", rows := blobs((30_000, 20_000), 8, gap=3)[0])
    for name, flags in (("own.h5", []), ("level.h5", ["--clusters", "20"])):
        assert main(["rows.npy", "-o", name, "--seed", "0", "--generations", "0", *flags]) == 0
    labels = ECSAGO.load("own.h5").predict(rows, n_clusters=20)
    assert np.array_equal(labels, read("level.h5", "labels"))
    assert main(["report", "own.h5", "--clusters", "20"]) == 0
    page = (tmp_path / "own.html").read_text()
    places = [page.index(f"<td>{size:,}</td>") for size in np.bincount(labels)]
    assert places == sorted(places)


def test_a_resolution_that_falls_short_says_so(caplog):
    assert fit(X, resolution=10, min_cluster_size=150).n_clusters_ < 20
    assert "--resolution 10 asks for" in caplog.text and "the finest level has" in caplog.text


@pytest.mark.parametrize("sizes", [(2000, 200), (1000, 1000), (2000, 30, 30)], ids=str)
@pytest.mark.parametrize("gap", [20, 400])
def test_groups_that_no_edge_connects_are_never_one_cloud(sizes, gap):
    y = np.repeat(np.arange(len(sizes)), sizes)
    for seed in range(2):
        labels = fit(ellipsoid(len(y), 6) + gap * y[:, None], seed).labels_
        assert adjusted_rand_score(y, labels) > 0.99


@pytest.mark.parametrize("seed", range(1, 4))
def test_groups_that_hardly_any_edge_connects_are_not_one_cloud_either(seed):
    y = blobs()[1]
    rows = np.random.default_rng(0).normal(size=(600, 6)) + 20 * np.eye(6)[0] * y[:, None]
    assert np.array_equal(fit(rows, seed, scale="standard").labels_, y)


@pytest.mark.parametrize("columns", [6, 40])
def test_a_population_that_holds_most_rows_is_not_halved(columns):
    y = np.repeat(np.arange(3), [5000, 600, 400])
    model = fit(ellipsoid(len(y), columns) + 6 * np.eye(columns)[y + 1])
    assert np.array_equal(model.labels_, y)


def test_far_families_do_not_hide_their_members():
    y = np.arange(2400) % 6
    rows = ellipsoid(2400, 30) + 8 * np.eye(3, 30)[y % 3] + 200 * (y >= 3)[:, None]
    model = fit(rows)
    assert adjusted_rand_score(y, model.labels_) == 1
    assert adjusted_rand_score(y >= 3, model.predict(rows, n_clusters=2)) == 1


@pytest.mark.parametrize(
    ("groups", "each", "columns"), [(3, 5, 2), (2, 6, 3), (4, 7, 2), (3, 6, 12)]
)
def test_a_few_rows_far_apart_need_no_valley(groups, each, columns):
    rows, y = blobs((each,) * groups, columns, gap=30)
    assert adjusted_rand_score(y, fit(rows).labels_) == 1


@pytest.mark.parametrize(("rows", "least", "label"), [(8, None, 4), (8, 11, -1), (3, None, -1)])
def test_a_small_far_group_is_a_cluster_or_noise_and_never_joins_another(rows, least, label):
    y = np.append(np.arange(8000) % 4, [4] * rows)
    places = np.vstack([5 * np.random.default_rng(1).normal(size=(4, 20)), np.full(20, 20)])
    labels = fit(ellipsoid(len(y), 20) + places[y], min_cluster_size=least).labels_
    assert labels[-rows:].tolist() == [label] * rows
    assert adjusted_rand_score(y, labels) > 0.99


@pytest.mark.parametrize("seed", [1, 2])
def test_skewed_clouds_that_the_mixture_cuts_up_come_out_whole(seed):
    rng, y = np.random.default_rng(seed), np.arange(40_000) % 2
    model = fit(rng.gamma(2, 0.5, (len(y), 8)) + 30 * np.eye(8)[y], seed)
    assert model.n_clusters_ == 2 and adjusted_rand_score(y, model.labels_) > 0.99


def test_a_rare_population_beside_a_large_one_is_cut_out():
    y = np.repeat(np.arange(4), [6000, 4000, 3000, 60])
    places = np.zeros((4, 14))
    places[1, 0], places[2, 1], places[3, -2:] = 9, 9, 1.3
    for seed in range(2):
        assert class_f1(y, fit(ellipsoid(len(y), 14) + places[y], seed).labels_).min() > 0.9


def test_copies_count_once_in_a_graph_that_is_built_again():
    rows = np.vstack([topics(5000, 8)[0], np.zeros((40_000, 48))])
    usual = fit(rows, min_cluster_size=5)
    asked = int(usual.levels_[-1]) + 1
    for model in (usual, fit(rows, min_cluster_size=5, n_clusters=asked)):
        finest = model.predict(rows[:5001], n_clusters=model.levels_[-1])
        assert 400 < model.levels_[-1] == len(set(finest))
        assert model.tree_["size"][model.leaves_[-1]] == 40_000


def test_the_summary_names_the_clusters_that_have_stable_parts(capsys):
    np.save("rows.npy", nested(3, 4, 8, 3000, 0)[0])
    assert main(["rows.npy", "--seed", "0"]) == 0
    assert "parts" not in capsys.readouterr().out
    assert main(["rows.npy", "--seed", "0", "--clusters", "3", "--overwrite"]) == 0
    assert "parts       stable ones in clusters 0, 1, 2\n" in capsys.readouterr().out


@pytest.mark.parametrize(("merit", "rival"), [(0.95, 48), (0.5, 0)])
def test_a_very_different_cut_that_is_nearly_as_good_is_named(merit, rival, caplog):
    result = fit(X)._result
    sizes = [result.at_level(count).sizes for count in (12, 13, 48)]
    shares = np.array([np.square(one / one.sum()).sum() for one in sizes])
    candidates = GraphLevels(shares, np.array([1, 0.99, merit]))
    levels = marked_levels(result.tree, result.front.misfit, 12, 1, candidates, Config())[0]
    warn_of_rival(levels, 12, Config())
    assert levels.rival == rival and levels.distinct[rival - 1] == bool(rival)
    assert ("of 48 clusters, is nearly as good" in caplog.text) == bool(rival)
    assert ("rival" in more_to_see(result.model, levels)) == bool(rival)


@pytest.mark.parametrize("given", ["scale", "metric", "clusters"])
def test_no_warning_recommends_a_flag_that_was_given(given, caplog):
    options = {"scale": {"scale": "standard"}, "metric": {"metric": "cosine"}}.get(given, {})
    fit(np.random.default_rng(0).normal(size=(1500, 20)), n_clusters=8, **options)
    named = {flag for flag in ("scale", "metric", "clusters") if f"--{flag}" in caplog.text}
    assert "unstable" in caplog.text and named == {"scale", "metric"} - {given}


def test_a_stored_tree_of_format_4_still_labels():
    rows, truth = topics(120, 3, columns=40)
    stored = ECSAGO.load(shutil.copy(ROOT / "tests/formats/result-4.h5", "result.h5"))
    assert_one_tree(stored.tree_, stored.leaves_, stored.predict(rows))
    assert np.allclose(stored.score_samples(rows), -stored.outlier_scores_, atol=1e-5)
    assert adjusted_rand_score(truth, stored.predict(rows, n_clusters=3)) > 0.9
    assert main(["report", "result.h5"]) == 0


@pytest.mark.parametrize("name", ["result-1-front.h5", "result-2.h5", "result-3.h5"])
def test_an_earlier_result_has_no_tree_and_is_saved_as_it_was(name):
    old = ECSAGO.load(ROOT / "tests/formats" / name)
    old.save("again.h5")
    rows, again = old.cluster_centers_, ECSAGO.load("again.h5")
    assert not hasattr(old, "tree_") and not hasattr(again, "outlier_scores_")
    assert np.array_equal(
        again.predict(rows, n_clusters=9999), old.predict(rows, n_clusters=old.levels_[-1])
    )
    with pytest.raises(ValueError, match="no outlier scores; fit it again"):
        old.score_samples(rows)
