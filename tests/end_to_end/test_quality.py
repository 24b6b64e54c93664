"""Preset auto, end to end, on generated data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from support import blobs

from benchmarks.data import clusters_found, lay_out, planted
from ecsago_islands import ECSAGO

X, Y = blobs((600, 400, 200), columns=3)


@pytest.fixture
def fit(backend_name):
    return lambda rows, **more: ECSAGO(backend=backend_name, random_state=0, **more).fit(rows)


@pytest.mark.parametrize(
    ("shape", "least"),
    [
        ((3000, 1, 4, 0.0, 10, 3), 0.97),
        ((4000, 2, 8, 0.3, 10, 5), 0.85),
        ((8000, 16, 15, 0.3, 10, 20), 0.99),
        ((1500, 1000, 5, 0.1, 25, 3), 0.99),
    ],
    ids=str,
)
def test_planted_clusters_and_their_noise(fit, shape, least):
    rows, truth = planted(*shape, seed=1)
    model = fit(rows)
    assert model.n_clusters_ == shape[2]
    assert adjusted_rand_score(truth, model.labels_) > least
    assert np.mean(model.labels_ == -1) == pytest.approx(shape[3], abs=0.05)
    assert np.array_equal(model.predict(rows), model.labels_)
    assert np.all((model.membership_ >= 0) & (model.membership_ <= 1))


def test_many_loose_clusters_in_many_columns_stay_apart(fit):
    rows, truth = planted(10_000, 200, 60, 0, 12, 2, seed=1)
    assert adjusted_rand_score(truth, fit(rows).labels_) > 0.93


@pytest.mark.parametrize("reach", [0.9, 0.7])
def test_noise_that_does_not_fill_the_box_links_no_clusters(fit, reach):
    rows, truth = planted(20_000, 32, 30, 0.1, 12, 10, seed=0)
    middle = rows[truth < 0].mean(axis=0)
    rows[truth < 0] = middle + reach * (rows[truth < 0] - middle)
    model = fit(rows)
    assert model.n_clusters_ == 30
    assert np.mean((model.labels_ < 0) == (truth < 0)) > 0.995


def test_loose_clusters_beside_tight_ones_in_many_columns(fit):
    rows, truth = planted(3000, 256, 10, 0.1, 14, 3, seed=1)
    assert clusters_found(truth, fit(rows).labels_) == 10


def test_rare_clusters_are_found_in_a_sample(fit):
    rows, truth = planted(200_000, 16, 20, 0.1, 10, 500, seed=0)
    assert np.bincount(truth + 1).min() < 150
    assert clusters_found(truth, fit(rows).labels_) == 20


@pytest.mark.parametrize(
    "data",
    [
        make_moons(1500, noise=0.07, random_state=0),
        make_circles(1500, noise=0.04, factor=0.5, random_state=0),
    ],
    ids=["moons", "circles"],
)
def test_curved_clusters_come_out_whole(backend_name, data):
    """On most seeds: now and then a chance gap parts a curve."""
    runs = (ECSAGO(backend=backend_name, random_state=s).fit_predict(data[0]) for s in range(5))
    assert np.median([adjusted_rand_score(data[1], labels) for labels in runs]) > 0.99


def test_overlapping_blobs_do_not_chain(fit):
    rows, truth = blobs((500,) * 6, gap=3.0)
    model = fit(rows)
    assert model.n_clusters_ == 6
    assert adjusted_rand_score(truth, model.labels_) > 0.9


def test_a_sparse_cluster_beside_a_dense_one_is_not_noise(fit):
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.normal(0, 0.1, (3000, 2)), rng.normal(12, 2, (150, 2))])
    assert np.bincount(fit(rows).labels_ + 1).tolist() == [0, 3000, 150]


@pytest.mark.parametrize("shape", [(200, 2), (200, 200), (100_000, 2), (5000, 8)], ids=str)
@pytest.mark.parametrize("draw", ["standard_normal", "random"])
def test_data_without_structure_is_one_cluster(fit, shape, draw):
    model = fit(getattr(np.random.default_rng(0), draw)(shape))
    assert model.n_clusters_ == 1
    assert np.mean(model.labels_ == -1) < 0.01


REPEATED = np.concatenate([np.arange(len(X)), np.repeat([3, 50, 700], 2000)])
CHANGES = {
    "reordered": (X[np.argsort(X[:, 1])], Y[np.argsort(X[:, 1])]),
    "repeated": (X[REPEATED], Y[REPEATED]),
    "constant column": (np.column_stack([X, np.full(len(X), 5)]), Y),
    "nearly constant column": (np.column_stack([X, 1e-9 * np.sin(np.arange(len(X)))]), Y),
    "float32 near 10,000": (np.float32(10_000 + X / 20), Y),
    "whole numbers": (np.round(np.tile(X, (5, 1))), np.tile(Y, 5)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_separate_clusters_survive(fit, change):
    rows, truth = CHANGES[change]
    assert adjusted_rand_score(truth, fit(rows).labels_) == 1


def test_one_wild_row_is_noise_and_harms_nothing(fit):
    rows, truth = planted(50_000, 4, 5, 0.2, 10, 3, seed=0)
    rows[7], truth[7] = 1e7, -1
    labels = fit(rows).labels_
    assert labels[7] == -1
    assert adjusted_rand_score(truth, labels) > 0.95


def test_a_few_values_repeated_are_a_cluster_each(fit):
    assert np.bincount(fit(np.repeat(np.eye(3), 300, axis=0)).labels_).tolist() == [300] * 3


def test_two_rows_are_one_cluster(fit):
    assert fit([[0, 1], [5, 2]]).labels_.tolist() == [0, 0]


def test_noise_can_be_assigned_too(fit):
    rows, _ = planted(3000, 4, 5, 0.2, 10, 3, seed=0)
    labelled, assigned = fit(rows), fit(rows, noise="assign")
    noise = labelled.labels_ == -1
    assert noise.any()
    assert assigned.labels_.min() == 0
    assert adjusted_rand_score(labelled.labels_[~noise], assigned.labels_[~noise]) == 1
    assert assigned.membership_[noise].max() < 0.5
    assert np.array_equal(assigned.predict(rows), assigned.labels_)


def test_the_smallest_cluster_of_interest(fit):
    rows, _ = blobs((20_000, 2000, 60, 10))
    counts = [fit(rows, min_cluster_size=size).n_clusters_ for size in (8, None, 100, 10**6)]
    assert counts == [4, 3, 2, 1]


def test_a_low_resolution_joins_clusters(fit):
    rows, _ = blobs((3000, 3000), columns=6, gap=1.3)
    assert [fit(rows, resolution=r).n_clusters_ for r in (0.1, 1)] == [1, 2]


def test_a_setting_of_the_other_preset_is_refused(fit):
    with pytest.raises(ValueError, match="resolution belongs to preset auto"):
        fit(X, preset="thesis", resolution=2)


values = st.one_of(st.integers(-3, 3).map(float), st.floats(-1e30, 1e30))


@pytest.mark.filterwarnings("error")
@given(arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=40), elements=values))
def test_any_finite_rows_get_a_well_formed_answer(rows):
    model = ECSAGO(backend="cpu", random_state=0).fit(rows)
    sizes = np.bincount(model.labels_[model.labels_ >= 0])
    assert len(sizes) == model.n_clusters_ >= 1
    assert np.all(np.diff(sizes) <= 0)
    assert np.isfinite(model.cluster_centers_).all()
    assert np.isfinite(model.membership_).all()
    assert np.array_equal(model.predict(rows), model.labels_)


def test_small_islands_find_more_when_they_migrate():
    rows, truth = planted(10_000, 16, 40, 0.1, 10, 10, seed=0)
    small = {"islands": 4, "population": 16, "generations": 30, "topology": "all"}

    def found(migrants):
        models = (ECSAGO(random_state=seed, migrants=migrants, **small) for seed in range(3))
        return sum(clusters_found(truth, model.fit_predict(rows)) for model in models)

    assert found(None) >= min(found(0) + 1, 3 * 39)  # unless both find next to all


@pytest.mark.parametrize("seed", range(3))
def test_rare_clusters_beside_a_huge_one_are_found(fit, seed):
    """A first generation that starts on random rows misses many of these."""
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(21), [30_000] + [25] * 20)
    rows = lay_out(8, 21, 30, 1, rng)[0][truth] + rng.normal(size=(len(truth), 8))
    assert clusters_found(truth, fit(rows).labels_) >= 20
