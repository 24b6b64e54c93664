"""Exemplars, and the estimator's distances and score."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize
from support import COMMAND, execute, read

from benchmarks.data import planted
from ecsago_islands import ECSAGO
from ecsago_islands.tree import exemplars

X, Y = planted(900, 4, 3, 0, 20, 2, 0)


def fit(X, weights=None, **settings):
    return ECSAGO(**{"random_state": 0, "backend": "cpu", **settings}).fit(X, sample_weight=weights)


@pytest.mark.parametrize("weighted", [False, True])
def test_they_are_the_rows_nearest_the_centre(backend_name, weighted):
    rows = X.copy()
    rows[::7, 0] = np.nan
    model = fit(rows, np.full(len(X), 2) if weighted else None, backend=backend_name)
    distances = np.nan_to_num(cdist(model.cluster_centers_, rows), nan=np.inf)
    assert np.array_equal(model.exemplar_indices_, distances.argsort(axis=1)[:, :5])


def test_a_small_cluster_is_padded_and_copies_come_last():
    found = exemplars.Candidates(np.arange(5), np.array([1, 1, 1, 1, 0]), np.array([2, 1, 1, 3, 9]))
    assert exemplars.exemplar_table([found], 3).tolist() == [
        [4, -1, -1, -1, -1],
        [1, 0, 3, 2, -1],
        [-1] * 5,
    ]


def test_a_large_input_gives_typical_rows_of_every_cluster(monkeypatch):
    monkeypatch.setattr(exemplars, "WHOLE_VALUES", 0)
    monkeypatch.setattr(exemplars, "CANDIDATE_VALUES", 0)
    model = fit(X)
    for cluster, rows in enumerate(model.exemplar_indices_):
        distances = model.transform(X)[:, cluster]
        assert distances[rows].max() < np.median(distances[model.labels_ == cluster])


@given(st.integers(1, 6), st.integers(0, 6000))
def test_candidates_depend_on_neither_the_blocks_nor_a_period(clusters, cut):
    labels = np.arange(6000) % clusters
    draw = np.bincount(labels), 32
    whole = exemplars.drawn_by_cluster(0, labels, *draw)
    head = exemplars.drawn_by_cluster(0, labels[:cut], *draw)
    tail = cut + exemplars.drawn_by_cluster(cut, labels[cut:], *draw)
    assert np.array_equal(whole, np.append(head, tail))
    assert np.bincount(labels[whole], minlength=clusters).min() >= 12


def test_ranks_store_the_same_exemplars(tmp_path):
    np.save(tmp_path / "rows.npy", X)
    words = *COMMAND, "rows.npy", "-o", "r.h5", "--seed", 0, "--backend", "cpu"
    assert execute(words, tmp_path, ranks=2).returncode == 0
    expected = fit(X, islands=2).exemplar_indices_
    assert np.array_equal(read(tmp_path / "r.h5", "clusters/exemplars"), expected)
    assert np.array_equal(ECSAGO.load(tmp_path / "r.h5").exemplar_indices_, expected)


def test_distances_are_those_of_the_space_that_was_clustered():
    model = fit(X)
    assert np.allclose(model.transform(X), cdist(X, model.cluster_centers_), atol=1e-4)
    assert np.isnan(model.transform([[np.nan] * 4, [0] * 4])).all(axis=1).tolist() == [True, False]
    model, spread = fit(X, scale="minmax"), np.ptp(X, axis=0)
    expected = cdist(X / spread, model.cluster_centers_ / spread)
    assert np.allclose(model.transform(X), expected, atol=1e-5)
    model = fit(X, metric="cosine")
    assert np.allclose(model.transform(X), cdist(normalize(X), model.cluster_centers_), atol=1e-5)


def test_a_grid_search_needs_no_scorer():
    model = fit(X)
    assert model.score(X) == pytest.approx(silhouette_score(X, model.labels_), abs=1e-5)
    assert model.probabilities_ is model.membership_
    search = GridSearchCV(model, {"n_clusters": [1, 2, 3]}, cv=2).fit(X)
    assert search.best_params_ == {"n_clusters": 3}
