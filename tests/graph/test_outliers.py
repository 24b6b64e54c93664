"""Outlier scores, and the rows that are far from all that was fitted."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support import blobs, directions, ellipsoid, read, topics

from benchmarks.data import many, planted
from ecsago_islands import ECSAGO
from ecsago_islands.cli import main

UNRELATED = {"round": directions(11, 400, 128), "graph": topics(4400, 11, columns=200, blur=0.3)}


@pytest.mark.parametrize("route", UNRELATED)
def test_a_new_topic_is_noise_unless_noise_is_assigned(route, backend_name):
    rows, y = UNRELATED[route]
    fitted, new, known = rows[:3000][y[:3000] < 10], rows[y == 10], rows[3000:][y[3000:] < 10]
    model = ECSAGO(random_state=0, backend=backend_name).fit(fitted)
    assert model.route_ == route
    assert np.mean(model.predict(new) == -1) > 0.95 and np.mean(model.predict(known) == -1) < 0.01
    assert np.median(model.score_samples(new)) < -0.5 < np.median(model.score_samples(known))
    assert np.array_equal(model.score_samples(fitted), -model.outlier_scores_)
    assert model.set_params(noise="assign").fit(fitted).predict(new).min() >= 0


LIKE_ROWS = {
    "few and wide": blobs((40, 40, 40), 500)[0],
    "ten to a cluster": directions(300, 20, 128)[0],
    "many": many(12_000, 20, 400, 0)[0],
    "in noise": planted(6000, 8, 5, 0.2, 10, 3, 0)[0],
    "few topics' rows": topics(600, 4)[0],
    "topics": topics(6000, 12)[0],
    "heavy tails": ellipsoid(6000, 30) / np.random.default_rng(1).gamma(2, size=(6000, 1)) ** 0.5,
}


@pytest.mark.parametrize("kind", LIKE_ROWS)
def test_new_rows_like_the_fitted_ones_get_no_more_noise(kind):
    fitted, new = np.split(LIKE_ROWS[kind], 2)
    model = ECSAGO(random_state=0).fit(fitted)
    chance = 0.02 * (kind == "in noise")  # the two halves' own shares differ
    assert np.mean(model.predict(new) == -1) <= np.mean(model.labels_ == -1) + 0.01 + chance


def test_lone_rows_are_the_strangest_of_the_run_although_anchors_are_drawn_on_them():
    rows, rng = topics(3000, 8)[0], np.random.default_rng(1)
    rows[:12] += rng.normal(size=(12, 48)) * np.geomspace(0.2, 0.5, 12)[:, None]
    model = ECSAGO(random_state=0).fit(rows)
    assert roc_auc_score(np.arange(3000) < 12, model.outlier_scores_) > 0.99
    assert np.array_equal(model.labels_ == -1, model.outlier_scores_ > 0.5)
    assert model.labels_[8:12].tolist() == [-1] * 4 and not model.membership_[8:12].any()


def test_a_sparse_cluster_sets_its_own_scale():
    y = np.repeat([0, 1, 2], [5000, 4000, 60])
    rows = ellipsoid(len(y), 40) * np.where(y == 2, 6, 1)[:, None] + 12 * y[:, None]
    labels = ECSAGO(random_state=0).fit_predict(rows)
    assert np.mean(labels[y == 2] >= 2) > 0.9


def test_predict_writes_the_runs_scores_after_its_other_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", np.vstack([blobs()[0], [np.nan, 0], [1e6, 0]]))
    assert main(["rows.npy", "-o", "result.h5", "--seed", "0"]) == 0
    assert main(["predict", "result.h5", "rows.npy", "-o", "out.parquet"]) == 0
    table = pd.read_parquet("out.parquet")
    assert list(table) == ["label", "membership", "outlier_score"]
    assert np.allclose(table.outlier_score, read("result.h5", "outlier_scores"), atol=1e-6)
    assert table.iloc[-2:].to_numpy().round(4).tolist() == [[-2, 0, 0], [-1, 0, 1]]
    assert read("result.h5", "leaves")[-2:].tolist() == [-2, -1]
