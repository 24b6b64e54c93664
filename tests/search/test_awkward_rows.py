"""Groups of identical rows, tied values, and long clusters side by side."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from support import COMMAND, assert_same_run, blobs, execute, read, topics
from support.fits import fit, prepared, reloaded

from benchmarks.data import planted
from ecsago_islands.cli import main
from ecsago_islands.search.sample.ties import find_quantisation

X, Y = blobs()


def with_copies(rows, points, copies):
    return np.vstack([rows, np.repeat(points, copies, axis=0)])


def assert_own_clusters(model, rows, points):
    labels = model.predict(np.array(points, float))
    assert labels.min() >= 0
    assert len(set(labels)) == len(points)
    assert np.isin(model.predict(rows), labels).mean() < 0.03


@pytest.mark.parametrize("copies", [10, 600, 50_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_duplicate_group_apart_is_a_cluster_and_one_inside_is_part_of_its_own(copies, weighted):
    points = [[-30, -30], [10, 10], [20.3, 20.1]]
    weights = np.r_[np.ones(600), [copies] * 3] if weighted else None
    model = fit(with_copies(X, points, 1 if weighted else copies), weights, min_cluster_size=10)
    assert_own_clusters(model, X, points[:2])
    assert adjusted_rand_score(np.r_[Y, 1], model.predict(with_copies(X, points[2:], 1))) == 1
    assert model.membership_[600:].min() > 0.9


def test_weights_that_sum_to_one_may_hold_a_duplicate_group():
    model = fit(with_copies(X, [[-30, -30]], 1), np.r_[np.ones(600), 600] / 1200)
    assert np.array_equal(model.labels_, np.r_[Y + 1, 0])


@pytest.mark.parametrize("columns", [2, 16])
def test_a_duplicate_group_in_the_noise_is_a_cluster(columns):
    rows, truth = planted(3000, columns, 5, 0.3, 10, 3, seed=1)
    noise, members = rows[truth < 0][:9], rows[truth >= 0]
    point = noise[[np.square(noise[:, None] - members).sum(axis=2).min(axis=1).argmax()]]
    model = fit(with_copies(rows, point, 500))
    assert_own_clusters(model, members, point)
    assert model.n_clusters_ == 6


def test_the_graph_keeps_an_empty_vector_out_of_the_topics(tmp_path):
    rows, truth = topics(1500, 8)
    model = reloaded(fit(everything := with_copies(rows, np.zeros((1, 48)), 700)), tmp_path)
    assert_own_clusters(model, rows, np.zeros((1, 48)))
    assert adjusted_rand_score(truth, model.labels_[:1500]) > 0.9
    assert np.array_equal(model.predict(everything), model.labels_)
    assert np.array_equal(np.bincount(model.labels_), model._result.sizes)


def test_a_duplicate_group_beside_one_cloud_is_a_cluster():
    rows = np.random.default_rng(0).normal(size=(600, 20)) / np.arange(1, 21)
    assert_own_clusters(fit(with_copies(rows, point := np.full((1, 20), 0.6), 200)), rows, point)


def test_a_few_points_repeated_are_a_cluster_each_and_many_are_as_one_copy():
    points = np.random.default_rng(0).normal(size=(20, 5))
    assert np.bincount(fit(points.repeat(40, axis=0)).labels_).tolist() == [40] * 20
    assert np.array_equal(fit(X, np.full(600, 50)).labels_, Y)


def ratings(rng, y):
    liked = np.arange(9) % 3 == y[:, None]
    return np.rint(rng.normal(1.5 + 2 * liked, 0.6)).clip(1, 4)


def zero_inflated(rng, y):
    amounts = rng.gamma(2, size=len(y)) * (rng.random(len(y)) < 0.5)
    return np.column_stack([rng.normal(20 * y), amounts])


TIED = {
    "counts": lambda rng, y: rng.poisson(30 * np.eye(3, 10)[y] + 0.3),
    "log counts": lambda rng, y: np.log1p(rng.poisson(30 * np.eye(3, 6)[y] + 0.3)),
    "ratings": ratings,
    "a rating beside a measure": lambda rng, y: np.c_[rng.normal(20 * y), rng.choice(5, len(y))],
    "zero-inflated": zero_inflated,
}


@pytest.mark.parametrize(
    ("kind", "rows"),
    [*((kind, rows) for kind in TIED for rows in (1000, 8000)), ("zero-inflated", 100_000)],
)
def test_tied_values_give_the_same_clusters_at_any_size(kind, rows):
    y = np.arange(rows) % 3
    model = fit(TIED[kind](np.random.default_rng(0), y), front=False)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(y, model.labels_) > 0.98
    assert np.array_equal(np.bincount(model.labels_ + 1)[1:], model._result.sizes)


def test_each_kind_of_column_gets_its_cells():
    rng = np.random.default_rng(0)
    measure, flag = rng.normal(size=1024), rng.random(1024) < 0.5
    count, rating = rng.poisson(0.3, 1024), 0.5 * rng.integers(1, 6, 1024)
    rows = np.column_stack([measure, count, rating, 100 * flag, measure.round(2)])
    cells = find_quantisation(rows, rows, recurring=False)
    assert cells.width.tolist() == [0, 1, 0.5, 0, 0]
    assert not cells.whole


def side_by_side(rows, columns, length, count, seed=0):
    """Clusters of unit thickness, 12 apart, in a random direction."""
    rng = np.random.default_rng(seed)
    y, points = np.arange(rows) % count, rng.normal(size=(rows, columns))
    points[:, 0] *= length
    points[:, 1] += 12 * y
    return points @ np.linalg.qr(rng.normal(size=(columns, columns)))[0], y


@pytest.mark.parametrize("shape", [(3000, 2, 50, 3), (600, 2, 1000, 2), (2000, 30, 60, 8)], ids=str)
def test_long_clusters_side_by_side_stay_apart(shape, tmp_path, caplog):
    rows, y = side_by_side(*shape)
    model = reloaded(fit(rows), tmp_path)
    assert "side by side" in caplog.text
    assert adjusted_rand_score(y, model.labels_) > 0.99
    assert np.array_equal(model.predict(rows), model.labels_)
    means = [rows[model.labels_ == label].mean(axis=0) for label in range(model.n_clusters_)]
    assert np.allclose(model.cluster_centers_, means, atol=shape[2] / 50)


@given(st.integers(2, 12), st.floats(20, 500), st.integers(2, 6), st.integers(0, 99))
def test_long_clusters_become_round(columns, length, count, seed):
    rows, y = side_by_side(1200, columns, length, count, seed)
    found = prepared(rows)
    spreads = np.linalg.eigvalsh(np.cov(found.preview[y == 0].T)) ** 0.5 * found.preparation.unit
    assert spreads.max() < 2
    assert np.allclose(found.preparation.restore(found.preview), rows, atol=1e-4 * length)


def test_clusters_that_scaling_has_made_flat_stay_apart():
    rows = np.random.default_rng(0).normal(size=(600, 6)) + 20 * np.eye(6)[0] * Y[:, None]
    assert np.array_equal(fit(rows, scale="standard").labels_, Y)


def rows_of_blobs(count, rows, lines=2, gap=12):
    rng = np.random.default_rng(0)
    places = np.c_[rng.integers(count, size=rows), rng.integers(lines, size=rows)]
    return gap * places + rng.normal(size=(rows, 2))


@pytest.mark.parametrize(
    "rows",
    [
        rows_of_blobs(5, 600),
        rows_of_blobs(100, 20_000),
        rows_of_blobs(24, 20_000, 24, 6),
        rows_of_blobs(10, 20_000, 10, np.array([4.3, 6])),
        rows_of_blobs(300, 20_000, 4, 7),
        np.c_[50 * X[:, 0] - 1000 * Y, np.arange(600) % 2],
        np.random.default_rng(0).poisson(0.3, (10_000, 8)),
        planted(20_000, 8, 20, 0.3, 10, 30, seed=2)[0],
    ],
    ids=[
        "rows of blobs",
        "long rows of blobs",
        "a lattice",
        "a close lattice",
        "a long lattice",
        "a flag",
        "counts",
        "blobs in noise",
    ],
)
def test_other_slabs_keep_their_distances(rows):
    assert not len(prepared(rows).preparation.axes)


def everything_awkward():
    """Long clusters, a count, and a duplicate group that only the last shard holds."""
    rows, y = side_by_side(1500, 2, 50, 3)
    rows = np.c_[rows, np.random.default_rng(0).poisson(0.5, 1500)]
    return with_copies(rows, [[0, 0, 25]], 1600), np.r_[y, [3] * 1600]


def test_ranks_agree_on_awkward_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, y = everything_awkward()
    np.save("t.npy", rows)
    words = ["t.npy", "--seed=0", "--islands=2", "--backend=cpu"]
    assert main([*words, "-oone.h5"]) == 0
    for layout in ("replicated", "sharded"):
        done = execute([*COMMAND, *words, f"--layout={layout}", f"-o{layout}.h5"], tmp_path, 2)
        assert done.returncode == 0, done.stderr
        assert adjusted_rand_score(y, read(f"{layout}.h5", "labels")) > 0.99
    assert_same_run("one.h5", "replicated.h5")


@pytest.mark.gpu
def test_a_cupy_array_of_awkward_rows_gives_what_the_cpu_gives():
    import cupy

    rows, _ = everything_awkward()
    model = fit(cupy.asarray(rows), backend="cuda")
    assert adjusted_rand_score(model.labels_, fit(rows).labels_) > 0.95
    assert np.array_equal(model.predict(cupy.asarray(rows)), model.labels_)
