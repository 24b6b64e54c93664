"""Principal components and sparse rows, against float64 references."""

import re
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from support import COMMAND, assert_same_run, blobs, execute, read

from ecsago_islands import ECSAGO, pipeline
from ecsago_islands.cli import main
from ecsago_islands.config import Config
from ecsago_islands.parallel.rows import Partition
from ecsago_islands.preprocess import principal
from ecsago_islands.preprocess.fitting import fit_preparation
from ecsago_islands.preprocess.principal import PrincipalAxes, fit_axes, projected
from ecsago_islands.readers.inputs import read_table
from ecsago_islands.readers.table.record import Table
from ecsago_islands.readers.table.sparse import sparse_rows
from ecsago_islands.utils.errors import InputError


def documents(rows=900, columns=400, words=30, topics=3):
    """Each row has half its words from its topic's 20, and half from anywhere."""
    rng = np.random.default_rng(0)
    y = rng.integers(topics, size=rows)
    own = 20 * y[:, None] + rng.integers(20, size=(rows, words // 2))
    chosen = np.hstack([own, rng.integers(columns, size=own.shape)]).ravel()
    entries = rng.uniform(0.5, 1, len(chosen)), (np.arange(rows).repeat(words), chosen)
    return sp.csr_array(entries, (rows, columns)), y


X, Y = documents()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(values, **settings):
    settings = {"random_state": 0, "backend": "cpu", "n_components": 4, "front": False} | settings
    return ECSAGO(**settings).fit(values)


def features(values, **settings):
    rows = fit_preparation(Table(values, "X"), Config(components=2, **settings), Partition())
    return rows.values[:]


def random_case(rows, columns, count):
    rng = np.random.default_rng(rows)
    values = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.3)
    values[rows // 2] = 0
    axes = rng.uniform(-1, 1, (columns, count)).astype(np.float32)
    how = PrincipalAxes(rng.normal(size=columns), rng.uniform(1, 2, columns), axes, np.ones(count))
    return values, how


@pytest.mark.parametrize("shape", [(1, 1, 1), (70, 7, 3), (301, 130, 50), (9, 3000, 129)], ids=str)
@pytest.mark.parametrize("dtype", ["f8", "f4", ">f4", "i2"])
def test_projection_matches_the_reference(backend_name, shape, dtype, monkeypatch):
    monkeypatch.setattr(principal, "BLOCK_VALUES", 10_000)
    monkeypatch.setattr(principal, "KEPT_PROJECTIONS", 10_000)
    values, how = random_case(*shape)
    values, gpu = (10 * values).astype(dtype), 0 if backend_name == "cuda" else None
    expected = (values.astype(float) - how.mean) / how.spread @ how.axes.astype(float)
    native = values.astype(values.dtype.newbyteorder("="))
    for source in (values, np.asfortranarray(values), sparse_rows(sp.csr_array(native))):
        whole = projected(source, how, gpu)[:]
        assert np.allclose(whole, expected, rtol=1e-11, atol=1e-10)
        start = shape[0] // 3  # a row's bits do not depend on the rest of its block
        rest = source[start:] if isinstance(source, np.ndarray) else sparse_rows(source[start:])
        assert np.array_equal(projected(rest, how, gpu)[:], whole[start:])


def test_a_row_with_a_missing_value_has_no_components(backend_name):
    values, how = random_case(6, 5, 2)
    values[1, 2], values[4, 0], how.axes[2] = np.nan, np.inf, 0
    for source in (values, sparse_rows(sp.csr_array(values))):
        found = projected(source, how, 0 if backend_name == "cuda" else None)[:]
        assert np.flatnonzero(~np.isfinite(found).all(axis=1)).tolist() == [1, 4]


@pytest.mark.gpu
def test_rows_on_a_gpu_stay_there():
    import cupy

    values, how = random_case(301, 130, 50)
    found = projected(cupy.asarray(values, order="F"), how, 0)[:]
    assert np.allclose(found.get(), (values - how.mean) / how.spread @ how.axes.astype(float))
    rows = cupy.asarray(X.toarray(), np.float32)
    model = fit(rows, backend="cuda", arcsinh=5, scale="minmax")
    assert adjusted_rand_score(Y, model.labels_) > 0.95
    assert np.array_equal(model.predict(rows), model.labels_)


@pytest.mark.gpu
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_many_sparse_rows_on_a_gpu(metric):
    rows, y = documents(200_000, 100_000, topics=5)
    model = fit(rows, backend="cuda", n_components=8, metric=metric)
    assert adjusted_rand_score(y, model.labels_) > 0.95
    assert np.array_equal(model.predict(rows), model.labels_)


@given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 4), st.booleans(), st.integers(0, 99))
def test_the_axes_are_those_of_an_exact_decomposition(rows, columns, count, sparse, seed):
    rng, count = np.random.default_rng(seed), min(count, columns)
    values = (rng.normal(size=(rows, columns)) + 1) * 0.8 ** np.arange(columns)
    values *= rng.random(values.shape) < 0.6
    found = fit_axes(sp.csr_array(values) if sparse else values.copy(), count, np.ones(columns))
    centred = values - values.mean(axis=0)
    exact = np.append(np.linalg.svd(centred, compute_uv=False) ** 2, np.zeros(count))
    assert np.allclose(np.square(centred @ found.axes).sum(axis=0), exact[:count], 1e-4, 1e-9)
    if exact.any():
        assert np.allclose(found.explained, exact[:count] / exact.sum(), atol=1e-4)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("scale", ["none", "standard", "minmax", "robust"])
def test_sparse_and_dense_rows_have_the_same_components(scale, metric):
    values = documents(200, 62)[0].toarray()
    values[:, 5] += np.linspace(1, 2, 200)
    values[[3, 9, 11], [5, 2, 7]] = np.nan, -9, 1e20
    for missing in ("skip", "median"):
        settings = {"scale": scale, "metric": metric, "missing": missing, "missing_values": -9}
        dense, sparse = (features(v, arcsinh=2, **settings) for v in (values, sp.coo_array(values)))
        assert np.isnan(dense).any(axis=1).sum() == 3 * (missing == "skip")
        assert np.allclose(sparse, dense, atol=1e-5, equal_nan=True)


def test_columns_are_scaled_before_their_components_are_taken():
    values = blobs(columns=5)[0]
    plain = features(values, scale="standard")
    assert np.allclose(features(values * [1, 1e9, 1e-9, 3, 1], scale="standard"), plain, atol=1e-5)


def test_under_cosine_a_rows_length_does_not_count():
    lengths = np.geomspace(0.01, 100, len(Y))
    stretched = sp.diags_array(lengths) @ X
    assert np.allclose(
        features(stretched, metric="cosine"), features(X, metric="cosine"), atol=1e-5
    )


def test_the_estimator_takes_every_sparse_format(backend_name):
    before = X.copy()
    model = fit(X, backend=backend_name)
    assert adjusted_rand_score(Y, model.labels_) > 0.95
    for other in (sp.csc_matrix(X), sp.coo_array(X), sp.lil_matrix(X), X.toarray()):
        assert np.array_equal(model.predict(other), model.labels_)
    assert not (before != X).nnz
    means = np.array([X[model.labels_ == k].mean(axis=0) for k in range(3)])
    assert np.allclose(model.cluster_centers_, means, atol=0.06)
    assert model.transform(X).argmin(axis=1).tolist() == model.labels_.tolist()
    model.save("r.h5")
    assert np.array_equal(ECSAGO.load("r.h5").predict(X), model.labels_)


def test_weights_and_a_dense_fit_go_with_sparse_rows():
    model = ECSAGO(random_state=0, backend="cpu", n_components=4, front=False)
    model.fit(X, sample_weight=Y > 0)
    assert model.cluster_centers_.shape == (2, X.shape[1])
    dense, y = blobs()
    assert np.array_equal(fit(dense, n_components=None).predict(sp.csr_array(dense)), y)


def test_more_components_than_the_rank():
    dense, y = blobs()
    assert np.array_equal(fit(np.tile(dense, 4), n_components=6).labels_, y)


def test_what_cannot_be_done_is_refused():
    with pytest.raises(InputError, match=r"sparse matrix; add --components N \(n_components"):
        fit(X, n_components=None)
    with pytest.raises(InputError, match="401 components are more than the input's 400 columns"):
        fit(X, n_components=401)
    with pytest.raises(InputError, match="0 cannot stand for a missing value"):
        fit(X, missing_values=0)
    broken = X.copy()
    broken.data[broken.indptr[7]] = np.nan
    with pytest.raises(InputError, match=f"row 8, column '{X.indices[X.indptr[7]]}'"):
        fit(broken, missing="error")


def test_standardised_zeros_are_no_missing_value_code(caplog):
    values = blobs()[0]
    values[:, 1] = np.where(np.arange(600) < 30, np.linspace(4, 4.2, 600), -0.111)
    features(values, scale="standard")
    assert "--missing-values" not in caplog.text


def test_raw_counts_get_a_warning(caplog):
    features((50 * X).astype(int))
    assert "look like raw counts" in caplog.text


def no_wide_array(matrix, toarray=sp.csr_array.toarray):
    assert matrix.shape[1] < 100_000
    return toarray(matrix)


def test_100000_columns_are_never_dense(capsys, monkeypatch):
    rows, y = documents(1200, 100_000)
    sp.save_npz("a.npz", rows)
    assert main(["a.npz"]) == 2
    assert "--components" in capsys.readouterr().err
    monkeypatch.setattr(sp.csr_array, "toarray", no_wide_array)
    assert main(["a.npz", "--components", "4", "--seed", "0", "--no-front", "-o", "r.h5"]) == 0
    assert main(["predict", "r.h5", "a.npz", "-o", "labels.h5"]) == 0
    assert adjusted_rand_score(y, read("r.h5", "labels")) > 0.95
    assert np.array_equal(read("labels.h5", "labels"), read("r.h5", "labels"))
    assert read("r.h5", "prototypes/centers").shape[1] == read("r.h5", "sample/rows").shape[1] == 4


def test_a_dry_run_plans_for_the_components(capsys):
    np.lib.format.open_memmap("a.npy", "w+", np.float32, (2_000_000, 1000))
    words = ["a.npy", "--dry-run", "--backend", "cuda", "--device-memory", "2"]
    assert main([*words, "--components", "10"]) == 0
    printed = capsys.readouterr().out
    assert "all on the device" in printed
    assert float(re.search(r"gpu +([\d.]+)", printed)[1]) < 2


def test_ranks_replay_and_shard(tmp_path, backend_name):
    sp.save_npz("a.npz", X)
    words = ["a.npz", "--components=4", "--seed=0", "--islands=2", f"--backend={backend_name}"]
    assert main([*words, "-o", "one.h5"]) == 0
    for layout in ("replicated", "sharded"):
        more = ["--layout", layout, "-o", f"{layout}.h5", "--checkpoint", f"{layout}.kept"]
        done = execute([*COMMAND, *words, *more], tmp_path, ranks=2)
        assert done.returncode == 0, done.stderr
    assert_same_run("one.h5", "replicated.h5")
    assert adjusted_rand_score(Y, read("sharded.h5", "labels")) > 0.95


def test_streamed_rows_get_the_same_labels(backend_name, monkeypatch):
    plan = pipeline.make_plan
    expected = fit(X, backend=backend_name).labels_
    monkeypatch.setattr(principal, "KEPT_PROJECTIONS", 0)
    monkeypatch.setattr(pipeline, "make_plan", lambda *a: replace(plan(*a), block_rows=384))
    assert np.array_equal(fit(X, backend=backend_name).labels_, expected)


@given(st.sampled_from(["csr", "csc", "coo", "bsr", "dia"]), st.integers(0, 999), st.data())
def test_a_sparse_npz_is_read_or_refused(tmp_path, kind, seed, data):
    rng, path = np.random.default_rng(seed), tmp_path / "a.npz"
    values = rng.integers(3, size=rng.integers(1, 9, 2)) * rng.integers(2)
    sp.save_npz(path, sp.coo_array(values).asformat(kind))
    assert np.array_equal(read_table(path, Config(components=1)).values[:].toarray(), values)

    arrays = dict(np.load(path))
    name = data.draw(st.sampled_from(sorted(arrays.keys() - {"format", "_is_array", "offsets"})))
    if name == "data":
        arrays[name] = np.append(arrays[name], 1)[: 0 if values.any() else 1]
    elif name == "shape":
        arrays[name] = np.array([10**13, 10**6])
    else:
        arrays[name] = np.append(arrays[name][:-1], data.draw(st.sampled_from([-5, 10**6])))
    np.savez(path, **arrays)
    try:
        found = read_table(path, Config(components=1)).values[:].toarray()
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert not values.any() and not found.any()
