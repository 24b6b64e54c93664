"""Preset auto on classes that touch, as in embeddings: its level, controls and warnings."""

import shutil

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_circles
from sklearn.metrics import adjusted_rand_score
from support import COMMAND, ROOT, assert_same_run, blobs, execute, read, topics

from ecsago_islands import ECSAGO
from ecsago_islands.cli import main
from ecsago_islands.predict import Predictor
from ecsago_islands.readers.table.record import Table

X, Y = topics(2400, 12)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    return ECSAGO(random_state=0, backend="cpu").fit(X)


def test_classes_that_touch_are_found(backend_name, caplog):
    digits = load_digits()
    for rows, truth, least in ((X, Y, 0.9), (digits.data, digits.target, 0.8)):
        fit = ECSAGO(random_state=0, backend=backend_name).fit(rows)
        assert adjusted_rand_score(truth, fit.labels_) > least
        assert fit.n_clusters_ in fit.distinct_levels_
        assert len(fit.distinct_levels_) <= 4
    assert not caplog.messages


def test_more_rows_make_no_more_clusters():
    rows, truth = topics(60_000, 12)
    fit = ECSAGO(random_state=0, generations=2).fit(rows)
    assert fit.n_clusters_ == 12
    assert adjusted_rand_score(truth, fit.labels_) > 0.9
    fit.save("result.h5")
    assert np.array_equal(read("result.h5", "clusters/sizes"), np.bincount(fit.labels_))


@pytest.mark.parametrize("columns", [2, 5, 30, 200])
@pytest.mark.parametrize("draw", ["standard_normal", "random"])
@pytest.mark.parametrize("longest", [1, 10])
def test_one_cloud_is_one_cluster(columns, draw, longest):
    rows = getattr(np.random.default_rng(0), draw)((1500, columns))
    fit = ECSAGO(random_state=0).fit(rows * np.geomspace(1, longest, columns))
    assert (fit.n_clusters_, fit.stability_.tolist()) == (1, [1])


@pytest.mark.parametrize("seed", range(3))
def test_a_flat_cloud_is_one_cluster_though_a_small_gaussian_cuts_twice_as_much(seed):
    X = np.random.default_rng(seed).random((3000, 8)) / np.arange(1, 9) ** 3
    model = ECSAGO(random_state=seed, backend="cpu").fit(X)
    assert (model.route_, model.n_clusters_) == ("cloud", 1)


def test_the_file_alone_gives_the_labels_again_on_the_cpu(backend_name):
    fit = ECSAGO(random_state=0, backend=backend_name).fit(X)
    fit.save("result.h5")
    np.save("rows.npy", X[::-1])
    words = "predict", "result.h5", "rows.npy", "-o", "labels.h5"
    assert execute([*COMMAND, *words], ".", env={"CUDA_VISIBLE_DEVICES": ""}).returncode == 0
    assert np.array_equal(read("labels.h5", "labels")[::-1], fit.labels_)
    loaded = ECSAGO.load("result.h5")
    assert np.array_equal(loaded.stability_, fit.stability_)
    for level in (1, 5, fit.levels_[-1]):
        assert np.array_equal(*(one.predict(X, n_clusters=level) for one in (loaded, fit)))


def test_levels_run_from_one_cluster_to_parts_of_every_class(model):
    assert model.levels_[:20].tolist() == list(range(1, 21))
    finest = model.predict(X, n_clusters=model.levels_[-1])
    assert all(np.bincount(finest[label == Y]).max() < 0.5 * sum(label == Y) for label in set(Y))


def test_membership_falls_towards_a_border(model):
    first, second = (X[model.labels_ == k].mean(axis=0) for k in (0, 1))
    path = first + np.linspace(0, 1, 201)[:, None] * (second - first)
    membership = Predictor(model._result)(Table(path, "path")).membership
    assert membership[70:140].min() < 0.6 < min(membership[0], membership[-1])
    assert np.mean(model.membership_ > 0.99) < 0.5


@pytest.mark.parametrize("rows", [X, blobs()[0]], ids=["graph", "mixture"])
def test_a_count_may_be_asked_for(rows, caplog):
    for count in (1, 2, 7, 23):
        fit = ECSAGO(random_state=0, n_clusters=count).fit(rows)
        assert fit.n_clusters_ == len(set(fit.labels_)) == len(fit.stability_) == count
        assert count in fit.distinct_levels_
        fit.save("result.h5")
        assert np.array_equal(ECSAGO.load("result.h5").predict(rows), fit.labels_)
    assert "no level" not in caplog.text
    fit = ECSAGO(random_state=0, n_clusters=10**6).fit(rows)
    assert fit.n_clusters_ == fit.levels_[-1]
    assert f"no level of 1000000 clusters, so taking the nearest: {fit.n_clusters_}" in caplog.text


def test_the_count_never_falls_as_the_resolution_rises():
    resolutions = 0.1, 0.5, 0.9, 1, 1.1, 2, 10
    counts = [ECSAGO(random_state=0, resolution=r).fit(X[:900]).n_clusters_ for r in resolutions]
    assert counts == sorted(counts)
    assert counts[1] < counts[3] < counts[5]
    with pytest.raises(ValueError, match="only one"):
        ECSAGO(resolution=2, n_clusters=3).fit(X)


def test_the_smallest_cluster_holds_at_a_graph_level():
    labels = ECSAGO(random_state=0, min_cluster_size=300).fit_predict(X)
    assert 300 <= np.bincount(labels).min() < len(X)


def test_an_arbitrary_cut_is_unstable_and_gets_a_warning(model, caplog):
    cloud = np.random.default_rng(0).normal(size=(1500, 20))
    assert ECSAGO(random_state=0, n_clusters=8).fit(cloud).stability_.max() < 0.7
    assert "unstable" in caplog.text
    assert model.stability_.min() > 0.8


def test_a_negative_silhouette_gets_a_warning(caplog):
    rows, ring = make_circles((1500, 300), noise=0.02, factor=0.2, random_state=0)
    assert adjusted_rand_score(ring, ECSAGO(random_state=0).fit_predict(rows)) > 0.9
    assert "the silhouette is negative" in caplog.text


def test_columns_in_very_different_units_get_a_warning(caplog):
    ECSAGO(random_state=0).fit(blobs(columns=4)[0] * [1e3, 1e3, 1, 1])
    assert "very different units" in caplog.text


def test_the_summary_the_file_and_the_report_give_the_stability(capsys, tmp_path):
    np.save("rows.npy", X)
    assert main(["rows.npy", "-o", "result.h5", "--clusters", "5", "--seed", "0"]) == 0
    stability = [f"{value:.2f}" for value in read("result.h5", "clusters/stability")]
    assert f"by cluster: {'  '.join(stability)})" in capsys.readouterr().out
    assert main(["report", "result.h5"]) == 0
    page = (tmp_path / "result.html").read_text()
    assert len(stability) == 5
    assert all(f"<td>{value}</td>" in page for value in stability)


def test_a_graph_level_replays_on_other_ranks_and_resumes(backend_name):
    np.save("rows.npy", X)
    flags = ["rows.npy", "--seed", "1", "--islands", "2", "--backend", backend_name]
    kept = ["--checkpoint", "state.h5", "--resume"]
    assert main([*flags, "-o", "one.h5", "--threads", "1"]) == 0
    assert (
        execute([*COMMAND, *flags, *kept, "-o", "three.h5", "--clusters", "4"], ".", 3).returncode
        == 0
    )
    assert execute([*COMMAND, *flags, *kept, "-o", "two.h5"], ".", 2).returncode == 0
    assert_same_run("one.h5", "two.h5")
    assert len(read("three.h5", "clusters/sizes")) == 4
    for name in ("tree/parent", "tree/stability", "leaves", "outlier_scores"):
        assert np.array_equal(read("one.h5", name), read("two.h5", name))


def test_sharded_rows_sorted_by_class_give_the_classes(backend_name):
    order = np.argsort(Y)
    np.save("rows.npy", X[order])
    flags = "--layout", "sharded", "--seed", 0, "--backend", backend_name
    outcome = execute([*COMMAND, "rows.npy", "-o", "out.h5", *flags], ".", 3)
    assert outcome.returncode == 0, outcome.stderr
    labels = read("out.h5", "labels")
    assert adjusted_rand_score(Y[order], labels) > 0.9
    assert np.array_equal(np.bincount(labels), read("out.h5", "clusters/sizes"))
    assert np.array_equal(ECSAGO.load("out.h5").predict(X[order]), labels)


def test_a_stored_graph_of_format_2_still_labels():
    rows, truth = topics(120, 3, columns=40)
    stored = ECSAGO.load(shutil.copy(ROOT / "tests/formats/result-2.h5", "result.h5"))
    assert np.array_equal(stored.predict(rows), stored.labels_)
    assert adjusted_rand_score(truth, stored.predict(rows, n_clusters=3)) > 0.9
    assert main(["report", "result.h5"]) == 0
