"""Fill values, codes for missing values, and columns that vary only by rounding."""

import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, blobs, execute, read
from support.fits import fit, prepared, reloaded

from ecsago_islands.cli import main
from ecsago_islands.config import Config

X, Y = blobs(columns=3)
SCALES = ["none", "standard", "minmax", "robust"]
FLOAT32 = np.finfo(np.float32)


def holed(values, codes, share=0.05, seed=0):
    """With codes in a share of the cells, and which rows have one."""
    rng = np.random.default_rng(seed)
    cells = rng.random(values.shape) < share
    cells[rng.integers(len(values)), 0] = True
    values = values.copy()
    values[cells] = rng.choice(np.array(codes, values.dtype), cells.sum())
    return values, cells.any(axis=1)


@pytest.mark.filterwarnings("error")
@given(
    st.sampled_from(
        [
            ("f8", [1e20]),
            ("f4", [9.97e36]),
            ("f4", [FLOAT32.min, FLOAT32.max]),
            ("f8", [-1e30, 1e20, np.finfo(float).max]),
            ("i4", [-(2**31)]),
            ("i8", [-(2**63)]),
        ]
    ),
    st.sampled_from([0, 0.02, 0.6]),
    st.sampled_from(SCALES),
    st.sampled_from(["skip", "median"]),
    st.sampled_from([1, 10]),
)
def test_fill_values_are_prepared_as_nan_would_be(kind, share, scale, missing, copies):
    clean = np.tile(X, (copies, 1)).astype(kind[0])
    rows, _ = holed(clean, kind[1], share)
    found, expected = (
        prepared(values, scale=scale, missing=missing)
        for values in (rows, np.where(rows == clean, clean, np.nan))
    )
    assert np.array_equal(found.skipped, expected.skipped)
    assert np.array_equal(found.preview, expected.preview)


def test_a_fill_value_is_announced_and_predict_knows_it(tmp_path, caplog):
    rows = X.copy()
    rows[7, 1] = 1e20
    model = reloaded(fit(rows, scale="standard"), tmp_path)
    assert "column '1' holds fill values" in caplog.text
    assert np.array_equal(model.labels_, np.where(np.arange(600) == 7, -2, Y))
    assert model.predict([[0, 1e20, 0], [-9e36, 0, 0], [0, 0, 0]]).tolist() == [-2, -2, 0]
    with pytest.raises(ValueError, match="row 8, column '1'"):
        fit(rows, missing="error")


def test_medians_stand_in_where_every_row_has_a_fill_value(caplog):
    rows, holes = holed(blobs(columns=200)[0], [9.97e36], share=0.08)
    assert holes.all()
    assert not len(prepared(rows).skipped)
    assert "median" in caplog.text


@pytest.mark.parametrize(
    "rows",
    [
        1e30 * np.column_stack([X, Y > 0]),
        np.column_stack([X, (Y > 0) * (1.7e18 + 1e12 * X[:, 0])]),
        np.column_stack([X, np.full(600, 1e20)]),
        np.exp(X),
        np.random.default_rng(0).standard_cauchy((50_000, 3)),
        np.random.default_rng(0).poisson([0.01, 0.3, 30], (50_000, 3)),
        np.column_stack([X, (Y > 0) * (1000 + X[:, 0])]),
    ],
    ids=["huge", "times or zero", "constant", "exponential", "heavy tails", "counts", "zeros"],
)
def test_values_that_are_meant_stay_and_get_no_notice(rows, caplog):
    assert not len(prepared(rows).skipped)
    assert "missing" not in caplog.text


@pytest.mark.parametrize(
    ("codes", "share", "copies"),
    [([-9999], 0.02, 1), ([999], 0.7, 1), ([-999, -9999, 99999], 0.1, 1), ([-999.9], 1e-4, 100)],
)
def test_a_value_that_recurs_far_outside_gets_a_notice(caplog, codes, share, copies):
    rows, _ = holed(np.tile(X, (copies, 1)).astype("f4"), codes, share)
    prepared(rows)
    assert all(f"add --missing-values {code}\n" in caplog.text for code in codes)
    caplog.clear()
    prepared(rows, missing_values=codes)
    assert "--missing-values" not in caplog.text


def test_one_wild_value_gets_a_warning_only_where_it_sets_the_scale(caplog):
    rows, _ = holed(X, [1e7], share=0)
    for scale in SCALES:
        caplog.clear()
        prepared(rows, scale=scale)
        assert ("flattens" in caplog.text) == (scale in ("standard", "minmax"))


@pytest.mark.parametrize(
    ("stored", "read_as", "code"),
    [("f4", "f4", -999.9), ("f4", "f8", -999.9), ("f2", "f2", -9999), ("u2", "u2", 65535)],
)
def test_a_declared_value_matches_in_any_type(stored, read_as, code):
    rows, holes = holed((X + 9).astype(stored), [code])
    found = prepared(rows.astype(read_as), missing_values=code)
    assert np.array_equal(found.skipped, np.flatnonzero(holes))


@pytest.mark.parametrize("codes", ["NA", [1, None], True, {"a": 1}])
def test_declared_values_must_be_numbers(codes):
    with pytest.raises(ValueError, match="missing_values must be a number"):
        Config(missing_values=codes)


def test_the_flag_and_the_key_declare_values_and_predict_repeats_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, holes = holed(X, [-9999, -1e4])
    np.savetxt("t.csv", rows, delimiter=",")
    (tmp_path / "c.toml").write_text("missing_values = [-9999, -1e4]")
    for words in (["--missing-values", "-1e4,-9999"], ["--config", "c.toml"]):
        assert main(["t.csv", *words, "-o", "r.h5", "--overwrite", "--seed", "0"]) == 0
        assert np.array_equal(read("r.h5", "labels"), np.where(holes, -2, Y))
    assert main(["predict", "r.h5", "t.csv", "-o", "l.csv"]) == 0
    assert np.array_equal(pd.read_csv("l.csv").label, np.where(holes, -2, Y))


def test_ranks_agree_on_values_that_only_one_shard_holds(tmp_path):
    rows = np.column_stack([X, [0.3, 0.1 + 0.2] * 300])
    rows[599, 0], rows[0, 1], rows[1, 1] = 1e20, -9999, 1e7
    np.save(tmp_path / "t.npy", rows)
    options = ["-or.h5", "--seed=0", "--layout=sharded", "--scale=robust", "--missing-values=-9999"]
    done = execute([*COMMAND, "t.npy", *options], tmp_path, ranks=2)
    assert done.returncode == 0, done.stderr
    assert np.array_equal(read(tmp_path / "r.h5", "labels"), np.r_[-2, -1, Y[2:-1], -2])


def shares_summed(dtype):
    parts = np.random.default_rng(0).random((600, 20)).astype(dtype)
    return (parts / parts.sum(axis=1, keepdims=True)).sum(axis=1)


ROUNDED = {
    "0.1 + 0.2": np.column_stack([X, [0.3, 0.1 + 0.2] * 300]),
    "large": np.column_stack([X, 1e25 * shares_summed("f8")]),
    "float32": np.column_stack([X, shares_summed("f4")]).astype("f4"),
    "float16": np.column_stack([X, shares_summed("f2")]).astype("f2"),
    "float32 among float64": np.column_stack([X, shares_summed("f4")]),
    "float32 as text": np.column_stack([X, shares_summed("f4").astype(str).astype(float)]),
    "around zero": np.column_stack([X, X[:, 0] + X[:, 1] - X[:, 0] - X[:, 1]]),
}


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("kind", ROUNDED)
def test_a_column_that_varies_only_by_rounding_is_constant(kind, scale, caplog):
    caplog.set_level(logging.INFO)
    found = prepared(ROUNDED[kind], scale=scale)
    assert np.ptp(found.preview, axis=0).astype(bool).tolist() == [True, True, True, False]
    assert "column '3' varies only by rounding" in caplog.text


@pytest.mark.parametrize(
    "column",
    [1e-20 * X[:, 0], 1e-20 * Y, 1e12 + X[:, 0], 1e7 + Y, np.float32(1e7 + Y), 2**60 + 4096 * Y],
    ids=["tiny", "tiny levels", "offset", "whole", "whole float32", "int64"],
)
def test_a_narrow_column_that_is_meant_still_varies(column):
    rows = np.column_stack([X.astype(column.dtype), column])
    assert prepared(rows, scale="standard").preview[:, 3].std() > 1e6


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rounding_does_not_shape_the_clusters(metric, tmp_path):
    rows = np.column_stack([X * [1, -1, 1] + 30 * np.eye(3)[Y], ROUNDED["0.1 + 0.2"][:, 3]])
    model = reloaded(fit(rows, scale="standard", metric=metric), tmp_path)
    assert np.array_equal(model.predict(rows), Y)
    assert np.allclose(model.cluster_centers_[:, 3], 0.3)


def test_quartiles_that_differ_only_by_rounding_are_no_scale():
    column = np.where(np.arange(600) < 60, 5, ROUNDED["0.1 + 0.2"][:, 3])
    scale = prepared(np.column_stack([X, column]), scale="robust").preparation.scale
    assert scale[3] == pytest.approx(column.std())


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
def test_a_cupy_array_is_masked_as_its_host_copy_is(dtype):
    import cupy

    rows, holes = holed((10 * X).astype(dtype), [-9999, -(2**31)])
    rows[rows[:, 0] < -9999, 0] = -9999  # beside the next value, -2^31 is too small for a fill
    rows[np.flatnonzero(~holes)[1], 0] = 10**6  # a value to count
    settings = {"backend": "cuda", "missing_values": -9999, "scale": "robust"}
    model = fit(cupy.asarray(rows), **settings)
    assert np.array_equal(model.labels_, fit(rows, **settings | {"backend": "cpu"}).labels_)
    assert np.array_equal(model.predict(cupy.asarray(rows)) == -2, holes)
