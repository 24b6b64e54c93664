"""--arcsinh: its place among the other steps, and that a result repeats it."""

import numpy as np
import pandas as pd
import pytest
from support import COMMAND, blobs, execute, read
from support.fcs_files import save_fcs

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


WIDTHS = np.array([20.0, 80, 1500, 4000])
KINDS = np.arange(2400) % 3
STAINED = pd.DataFrame(
    WIDTHS * np.sinh(np.random.default_rng(0).normal(4 * np.eye(3, 4)[KINDS], 0.5)),
    columns=["CD3", "CD4", "CD8", "CD19"],
)


@pytest.mark.parametrize(
    "given",
    [
        WIDTHS,
        "20,80,1500,4000",
        "20,CD4=80, CD8=1500,CD19=4e3",
        dict(zip(STAINED, WIDTHS, strict=True)),
    ],
)
def test_a_cofactor_for_each_column(given, tmp_path, caplog):
    model = ECSAGO(arcsinh=given, random_state=0, backend="cpu").fit(STAINED)
    assert "cofactor" not in caplog.text
    means = np.arcsinh(STAINED / WIDTHS).groupby(model.labels_).mean().loc[[0, 1, 2]]
    np.testing.assert_allclose(np.arcsinh(model.cluster_centers_ / WIDTHS), means, atol=0.05)
    model.save(tmp_path / "r.h5")
    again = ECSAGO.load(tmp_path / "r.h5")
    assert np.array_equal(again.predict(STAINED.iloc[:, ::-1]), model.labels_)
    assert main(["report", str(tmp_path / "r.h5"), "-o", str(tmp_path / "r.html")]) == 0


def test_cofactors_by_channel_survive_a_config_file_and_a_resume(tmp_path):
    save_fcs(tmp_path / "a.fcs", STAINED.to_numpy(), [f"FL{n}:{m}" for n, m in enumerate(STAINED)])
    (tmp_path / "c.toml").write_text('arcsinh = {"*" = 20, FL1 = 80, CD8 = 1500, FL3 = 4000}')
    flags = "a.fcs", "--config=c.toml", "--checkpoint=c.h5", "--resume", "--overwrite", "--seed=0"
    for _ in range(2):
        outcome = execute([*COMMAND, *flags, "--backend=cpu"], tmp_path, ranks=2)
        assert outcome.returncode == 0, outcome.stderr
    assert "resuming" in outcome.stderr
    assert np.array_equal(read(tmp_path / "a.clusters.h5", "preparation/cofactor"), WIDTHS)


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ([5, 5], "has 2 cofactors, and there are 4"),
        ({"CD44": 5}, "nearest is 'CD4'"),
        ("5,6,a=1", "two"),
        ({"CD4": 0}, "from 1e-09"),
    ],
)
def test_cofactors_that_do_not_fit_are_refused(given, text):
    with pytest.raises(ValueError, match=text):
        ECSAGO(arcsinh=given).fit(STAINED)


def test_doubtful_cofactors_get_a_warning(caplog):
    apart = STAINED.assign(shifted=STAINED.CD3 - 5000)  # negative, but with no peak across zero
    ECSAGO(arcsinh=150, generations=0, random_state=0).fit(apart)
    assert "too small for column 'CD8', 'CD19':" in caplog.text
    model = ECSAGO(arcsinh={"CD3": 20}, generations=0, random_state=0).fit(STAINED)
    assert "'CD4', 'CD8', 'CD19' has no cofactor" in caplog.text
    assert np.abs(model.cluster_centers_).max() < STAINED.to_numpy().max()
