"""What the estimator takes, and how rows are prepared."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from support import blobs
from support.fits import fit, reloaded

from benchmarks.data import planted

X, Y = blobs()


def rays():
    """Three directions in 8 columns, at lengths that differ a millionfold, and two zero rows."""
    rng = np.random.default_rng(0)
    rows = rng.normal(np.eye(8)[Y], 0.03) * 10 ** rng.uniform(-3, 3, (len(Y), 1))
    rows[:2] = 0
    return rows, np.r_[-2, -2, Y[2:]]


def test_read_only_integers():
    values = np.rint(1000 * X).astype(">i4")
    values.flags.writeable = False
    assert np.array_equal(fit(values).labels_, Y)


def test_a_frame_keeps_its_names_and_is_matched_by_them(tmp_path):
    frame = pd.DataFrame({"id": "x", "a": X[:, 0], "b": pd.array(-X[:, 1], "Float64")})
    frame.loc[0, "b"] = pd.NA
    model = reloaded(fit(frame), tmp_path)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert np.array_equal(model.labels_, np.r_[-2, Y[1:]])
    assert np.array_equal(model.predict(frame[["b", "a"]].assign(c=1)), model.labels_)
    with pytest.raises(ValueError, match="lacks column 'b'"):
        model.predict(frame[["a"]])
    with pytest.raises(ValueError, match="oops"):
        fit(frame.assign(a=[*X[1:, 0], "oops"]))


def test_missing_values_may_be_refused_or_filled(tmp_path):
    holed = X.copy()
    holed[4, 1] = np.nan
    with pytest.raises(ValueError, match="row 5, column '1'"):
        fit(holed, missing="error")
    with pytest.raises(ValueError, match="row 5"):
        fit(X, missing="error").predict(holed)
    model = reloaded(fit(holed, missing="median"), tmp_path)
    assert -2 not in model.labels_
    by_hand = [[0, np.nanmedian(holed[:, 1])], [np.median(X[:, 0]), 0]]
    assert np.array_equal(model.predict([[0, np.inf], [np.nan, 0]]), model.predict(by_hand))


def test_robust_scaling_is_not_swayed_by_a_wild_value():
    rows = X * [1e3, 1]
    rows[0, 1] = 1e9
    model = fit(rows, scale="robust")
    assert np.array_equal(model.labels_[1:], Y[1:])
    assert np.allclose(
        model._result.preparation.scale, np.ptp(np.quantile(rows, [0.25, 0.75], 0), 0)
    )


def test_cosine_ignores_lengths_and_skips_zero_rows(tmp_path, backend_name):
    rows, truth = rays()
    model = reloaded(fit(rows, metric="cosine", backend=backend_name), tmp_path)
    assert np.array_equal(model.labels_, truth)
    assert np.array_equal(model.predict(1e200 * rows), truth)
    assert np.allclose(model.cluster_centers_, np.eye(8)[:3], atol=0.02)


def test_cosine_comes_after_scaling():
    rows = (rays()[0][2:] + 5) * np.arange(1, 9)
    by_hand = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    by_hand /= np.linalg.norm(by_hand, axis=1, keepdims=True)
    result = fit(rows, metric="cosine", scale="standard")._result
    assert np.allclose(
        result.sample_rows * result.preparation.unit + result.preparation.shift, by_hand, atol=1e-6
    )


@pytest.mark.parametrize(
    ("extra", "settings", "advice"),
    [
        (np.arange(len(X)), {"scale": "standard"}, "'2' looks like a row number"),
        (1e3 * X[:, 0], {}, "'2' holds 100.0% of the variance"),
        (1e3 * X[:, 0], {"scale": "standard"}, ""),
    ],
)
def test_a_column_that_would_decide_alone_gets_a_warning(caplog, extra, settings, advice):
    fit(np.column_stack([X, extra]), **settings)
    about_columns = [r.message for r in caplog.records if r.name.endswith("advice")]
    assert [advice in message for message in about_columns] == [True] * bool(advice)


@pytest.mark.parametrize("weight", [1, 1e-6])
def test_equal_weights_change_nothing(weight):
    assert np.array_equal(fit(X, np.full(len(X), weight)).membership_, fit(X).membership_)


@pytest.mark.parametrize("preset", ["auto", "thesis"])
def test_whole_weights_count_as_copies(preset):
    weights = np.random.default_rng(0).integers(0, 4, len(X)) * np.array([0, 1, 4])[Y]
    model, copied = fit(X, weights, preset=preset), fit(X.repeat(weights, 0), preset=preset)
    assert np.array_equal(model.labels_, copied.predict(X))
    assert model.n_clusters_ == 2
    for cluster, center in enumerate(model.cluster_centers_):
        assert np.allclose(center, np.average(X, 0, weights * (model.labels_ == cluster)))


def test_the_weights_alone_may_hold_the_clusters():
    grid = np.stack(np.meshgrid(*[np.arange(-6, 26, 0.4)] * 2), axis=-1).reshape(-1, 2)
    centers = np.array([[0, 0], [0, 20], [20, 10]])
    density = np.exp(-np.square(grid[:, None] - centers).sum(axis=2) / 4) @ [3, 2, 1]
    for weights in (density, np.rint(100 * density)):
        assert np.allclose(fit(grid, weights).cluster_centers_, centers, atol=0.3)


@pytest.mark.parametrize("weights", [[1, 2], -np.ones(600), np.zeros(600), [np.nan] * 600, "a"])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        fit(X, weights)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"scale": "standard", "missing": "median"},
        {"scale": "robust", "metric": "cosine"},
        {"weights": np.arange(600) % 3},
        {"backend": "cpu"},
    ],
    ids=str,
)
@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f2", "F"), ("i4", "C")])
def test_a_cupy_array_gives_what_its_host_copy_gives(settings, dtype, order):
    import cupy

    rows = np.array(100 * X, dtype, order=order)
    rows[7, 1] = np.nan if rows.dtype.kind == "f" else rows[7, 1]
    model, expected = (
        fit(a, **{"backend": "cuda", **settings}) for a in (cupy.asarray(rows), rows)
    )
    assert np.array_equal(model.labels_, expected.labels_)
    assert np.array_equal(model.predict(cupy.asarray(rows)), expected.labels_)
    assert np.allclose(model.cluster_centers_, expected.cluster_centers_, atol=0.01)


@pytest.mark.gpu
@pytest.mark.parametrize("device_memory", [None, 0.7])
def test_a_cupy_array_stays_on_its_gpu(device_memory):
    import tracemalloc

    import cupy

    rows, truth = planted(2_500_000, 32, 5, 0.1, 12, 3, seed=0)
    rows[::100_000], truth[::100_000] = np.nan, -2
    resident, settings = cupy.asarray(rows), {"population": 64, "device_memory": device_memory}
    expected = fit(rows, backend="cuda", **settings).labels_
    tracemalloc.start()
    labels = fit(resident, backend="cuda", **settings).labels_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(labels, expected)
    assert adjusted_rand_score(truth, labels) > 0.99
    assert peak < rows.nbytes / 2
