import doctest
import inspect
from dataclasses import fields

import h5py
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import ROOT, blobs

from ecsago_islands import ECSAGO
from ecsago_islands.config import TEXT_SETTINGS, Config

X, Y = blobs()


def fit(values, **settings):
    return ECSAGO(**{"random_state": 0, "backend": "cpu", **settings}).fit(values)


def test_the_docstring_example():
    assert doctest.testmod(inspect.getmodule(ECSAGO)) == (0, 5)


@parametrize_with_checks([ECSAGO(backend="cpu")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_every_setting_is_a_parameter_with_the_same_default():
    others = (
        "seed",
        "clusters",
        "dataset",
        "columns",
        "exclude",
        "id_column",
        *("truth", "describe", "compensate", "components"),
        *TEXT_SETTINGS,
    )
    defaults = {s.name: s.default for s in fields(Config) if s.name not in others}
    assert ECSAGO().get_params() == {
        **defaults,
        "random_state": None,
        "n_clusters": None,
        "n_components": None,
        "comm": None,
    }


def test_fit_and_predict(backend_name):
    model = fit(X, backend=backend_name)
    assert np.array_equal(model.labels_, Y)
    assert np.array_equal(model.predict(X), Y)
    assert np.allclose(model.cluster_centers_, [[0, 0], [20, 20], [40, 40]], atol=0.4)


def test_preset_thesis_finds_a_grid_of_clusters(backend_name):
    rng = np.random.default_rng(0)
    y = rng.integers(9, size=2000)
    grid = 10 * np.column_stack([y // 3, y % 3]) + rng.normal(size=(2000, 2))
    model = fit(grid, preset="thesis", backend=backend_name, islands=2)
    assert adjusted_rand_score(y, model.labels_) > 0.99


@pytest.mark.parametrize(
    "values",
    [X + 1e12, X * 1e-100, X * 1e100, np.asfortranarray(X), X.astype(">f4"), X.astype("f2")],
    ids=["offset", "tiny", "huge", "fortran", "big-endian", "float16"],
)
def test_units_and_storage_do_not_matter(values):
    assert np.array_equal(fit(values).labels_, Y)


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust"])
def test_scaling_evens_out_columns_and_is_undone_in_the_centres(scale):
    stretched = np.column_stack([X * [1e6, 1e-3], np.full(len(X), 7)])
    model = fit(stretched, scale=scale)
    assert np.array_equal(model.labels_, Y)
    assert np.allclose(model.cluster_centers_[2], [40e6, 40e-3, 7], rtol=0.02)


def test_rows_with_missing_values_are_skipped_in_place():
    holed, expected = X.copy(), Y.copy()
    holed[[0, 9], [0, 1]], expected[[0, 9]] = [np.nan, -np.inf], -2
    model = fit(holed)
    assert np.array_equal(model.labels_, expected)
    assert model.membership_[[0, 9]].tolist() == [0, 0]
    assert model.predict(holed[:1]).tolist() == [-2]
    with pytest.raises(ValueError, match="every row"):
        fit(holed[:1])


@pytest.mark.parametrize("values", [[[3.0]], np.ones((50, 3))], ids=["one row", "equal rows"])
def test_rows_without_spread_are_one_cluster(backend_name, values):
    model = fit(values, backend=backend_name)
    assert set(model.labels_) == {0}
    assert np.allclose(model.cluster_centers_[0], values[0])


def test_save_and_load(tmp_path):
    model = fit(X, scale="minmax")
    model.save(tmp_path / "model.h5")
    loaded = ECSAGO.load(tmp_path / "model.h5")
    assert (loaded.scale, loaded.seed_, loaded.n_clusters_) == ("minmax", 0, 3)
    assert np.array_equal(loaded.membership_, model.membership_)
    assert np.array_equal(loaded.predict(X), model.labels_)
    with pytest.raises(ValueError, match="features"):
        loaded.predict(X[:, :1])


def test_foreign_and_future_files_are_refused(tmp_path):
    path = tmp_path / "model.h5"
    for attributes, text in (({}, "not a whole result"), ({"format_version": 99}, "upgrade")):
        with h5py.File(path, "w") as file:
            file.attrs.update(attributes)
        with pytest.raises(ValueError, match=text):
            ECSAGO.load(path)


def test_a_format_1_result_still_opens():
    model = ECSAGO.load(ROOT / "tests/formats/result-1.h5")
    assert np.array_equal(model.labels_, Y)
    assert np.array_equal(model.predict(X), Y)


def test_a_format_1_result_of_preset_thesis_still_opens():
    rows, truth = blobs((60, 40, 20))
    model = ECSAGO.load(ROOT / "tests/formats/result-1-thesis.h5")
    assert np.array_equal(model.predict(rows), truth)
