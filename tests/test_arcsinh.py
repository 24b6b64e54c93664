"""--arcsinh: its place among the other steps, and that a result repeats it."""

import numpy as np
import pytest
from support import blobs, read

from ecsago_islands import ECSAGO
from ecsago_islands.cli import main

LINEAR, Y = blobs(columns=3)
LINEAR = LINEAR / 6 - 1
RAW = 150 * np.sinh(LINEAR)


def fit(values, **settings):
    return ECSAGO(**{"random_state": 0, "backend": "cpu", **settings}).fit(values)


@pytest.mark.parametrize("settings", [{}, {"scale": "standard"}, {"scale": "minmax"}], ids=str)
def test_it_equals_clustering_the_transformed_values(settings):
    model, plain = fit(RAW, arcsinh=150, **settings), fit(LINEAR, **settings)
    assert np.array_equal(model.labels_, Y)
    assert np.allclose(model.cluster_centers_, 150 * np.sinh(plain.cluster_centers_), rtol=1e-3)
    assert np.allclose(model.transform(RAW), plain.transform(LINEAR), atol=1e-3)
    assert model.predict(model.cluster_centers_).tolist() == [0, 1, 2]


def test_codes_and_fill_values_are_those_of_the_input():
    raw = RAW.copy()
    raw[3, 0], raw[5, 1] = -999, 1e20
    model = fit(raw, arcsinh=150, missing_values=-999)
    assert np.flatnonzero(model.labels_ != Y).tolist() == [3, 5]
    assert model.labels_[[3, 5]].tolist() == [-2, -2]
    assert np.array_equal(model.predict(raw), model.labels_)


def test_predict_repeats_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("raw.npy", RAW.astype(np.int32))
    assert main(["raw.npy", "--arcsinh", "150", "--seed", "0", "-o", "r.h5"]) == 0
    assert main(["predict", "r.h5", "raw.npy", "-o", "labels.h5"]) == 0
    assert np.array_equal(read("labels.h5", "labels"), Y)
    assert ECSAGO.load("r.h5").arcsinh == read("r.h5", "preparation/cofactor") == 150


@pytest.mark.gpu
def test_rows_on_a_gpu():
    import cupy

    rows = cupy.asarray(RAW, np.float32)
    model = fit(rows, backend="cuda", arcsinh=150)
    assert np.array_equal(model.labels_, Y)
    assert np.array_equal(model.predict(rows), Y)
    assert np.allclose(model.cluster_centers_, fit(RAW, arcsinh=150).cluster_centers_, rtol=0.02)
