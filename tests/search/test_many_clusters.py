"""More clusters than a population can hold."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from support import COMMAND, assert_same_run, directions, execute, read

from benchmarks.data import ari, many, planted, topics
from ecsago_islands import ECSAGO, sizing
from ecsago_islands.backends.device import Device
from ecsago_islands.backends.factory import open_backend
from ecsago_islands.backends.reference import ReferenceBackend
from ecsago_islands.graph import capacity
from ecsago_islands.graph.unimodality import hides_clusters
from ecsago_islands.presets.auto.survey import COUNT_PROBES
from ecsago_islands.search.count_estimate import find_compact_clusters


def lattice(rows, side, gap):
    rng = np.random.default_rng(0)
    y = rng.integers(side**2, size=rows)
    return gap * np.column_stack(np.divmod(y, side)) + rng.normal(size=(rows, 2)), y


def unequal(clusters, columns):
    rng = np.random.default_rng(2)
    y = rng.permutation(np.repeat(np.arange(clusters), 15 + 3000 // np.arange(1, clusters + 1)))
    return rng.uniform(0, 150, (clusters, columns))[y] + rng.normal(size=(len(y), columns)), y


def in_noise(rows, y):
    rng = np.random.default_rng(3)
    noise = rng.uniform(rows.min(axis=0), rows.max(axis=0), (len(y) // 10, rows.shape[1]))
    return np.vstack([rows, noise]), np.append(y, np.full(len(noise), -1))


SETS = {
    "more than the population": lambda: many(30_000, 8, 1500, 0),
    "few rows in all": lambda: many(700, 6, 50, 0),
    "touching": lambda: lattice(30_000, 24, 6),
    "ten vectors each": lambda: directions(400, 10, 128),
    "unequal sizes": lambda: unequal(400, 6),
    "in noise": lambda: in_noise(*many(15_000, 20, 500, 0)),
}


@pytest.mark.parametrize("name", SETS)
def test_they_are_found_with_no_flag(backend_name, name, caplog):
    rows, truth = SETS[name]()
    model = ECSAGO(backend=backend_name, random_state=0).fit(rows)
    assert model.n_clusters_ == pytest.approx(truth.max() + 1, rel=0.01)
    assert adjusted_rand_score(truth, model.labels_) > 0.97
    assert not caplog.text


def estimate(rows):
    return find_compact_clusters(ReferenceBackend(rows), np.float32(rows[:COUNT_PROBES]), 1.0)


@given(st.integers(10, 25), st.sampled_from([4, 30]), st.sampled_from([1e-4, 1, 1e6]))
def test_the_count_estimate_measures_compact_clusters_in_any_unit(size, columns, unit):
    compact = estimate(np.float32(unit) * many(1500, columns, 1500 // size, size)[0])
    assert size / 2 < compact.typical < 2 * size
    assert compact.small <= size


@pytest.mark.parametrize("columns", [1, 2, 8, 200])
def test_the_count_estimate_sees_none_in_a_cloud_or_in_a_few_clusters(columns):
    assert estimate(np.random.default_rng(0).random((3000, columns), np.float32)) is None
    assert estimate(planted(3000, columns, 8, 0.3, 10, 10, 0)[0]) is None


def test_near_copies_are_not_clusters():
    rows, truth = many(2000, 8, 4, 0)
    copies = rows.repeat(3, axis=0) + np.random.default_rng(0).normal(0, 0.01, (6000, 8))
    labels = ECSAGO(random_state=0).fit_predict(copies)
    assert adjusted_rand_score(truth.repeat(3), labels) > 0.95


def test_the_sample_grows_until_it_holds_enough_of_each(monkeypatch, caplog):
    monkeypatch.setattr(sizing, "sample_size", lambda *_: 2000)
    rows, truth = many(20_000, 20, 500, 0)
    assert adjusted_rand_score(truth, ECSAGO(random_state=0).fit_predict(rows)) > 0.99
    assert not caplog.text
    monkeypatch.setattr(sizing, "MAX_GROWN_SAMPLE", 0)
    ECSAGO(random_state=0).fit(rows)
    assert "the sample stopped at 2,000 rows" in caplog.text


@pytest.mark.parametrize(
    ("limits", "remedy"),
    [
        ({"search.batches.MAX_NICHES": 100}, "Raise --min-cluster-size"),
        (
            {
                "search.count_estimate.COMPACT_CONTRAST": np.inf,
                "presets.auto.search.MAX_POPULATION": 32,
                "presets.auto.MAX_POPULATION": 32,
            },
            "Try --population 128",
        ),
        ({"sizing.MIN_CLUSTER": 20}, "A lower --min-cluster-size"),
    ],
)
def test_a_limit_that_is_reached_names_its_remedy(limits, remedy, monkeypatch, caplog):
    for name, value in limits.items():
        monkeypatch.setattr(f"ecsago_islands.{name}", value)
    ECSAGO(random_state=0, islands=4).fit(many(4000, 8, 200, 0)[0])
    assert remedy in caplog.text


def test_ranks_divide_the_batches_and_one_rank_replays_them(tmp_path):
    rows, truth = many(12_000, 20, 600, 0)
    np.save(tmp_path / "rows.npy", rows[np.argsort(truth)])
    for name, ranks, flags in (
        ("three", 3, []),
        ("one", None, ["--islands", 3]),
        ("sharded", 2, ["--layout", "sharded"]),
    ):
        words = [*COMMAND, "rows.npy", "--seed", 0, "-o", f"{name}.h5", *flags]
        assert execute(words, tmp_path, ranks).returncode == 0
        assert adjusted_rand_score(np.sort(truth), read(tmp_path / f"{name}.h5", "labels")) > 0.99
    assert_same_run(tmp_path / "three.h5", tmp_path / "one.h5")


@pytest.fixture
def small_graph(monkeypatch):
    """A sixteenth of the usual one, so that a hundred clusters are too many for it. No niches
    bring it further anchors.
    """
    monkeypatch.setattr("ecsago_islands.presets.Auto.scan", lambda *_: None)
    monkeypatch.setattr(capacity, "USUAL_ANCHORS", 64)
    monkeypatch.setattr(sizing, "NARROW_ROWS", 0)
    monkeypatch.setattr(sizing, "GRAPH_ROWS", 2048)


@pytest.mark.parametrize("clusters", [30, 100])
def test_the_graph_grows_for_clusters_that_are_not_round(small_graph, backend_name, clusters):
    X, y = topics(10_000, 64, clusters, 1.2, 0)
    assert ari(y, ECSAGO(random_state=0, backend=backend_name).fit_predict(X)) > 0.95


@pytest.mark.parametrize("spread", [0.15, 0.45])
def test_compact_clusters_that_are_not_round_are_left_to_the_graph(spread):
    X, y = topics(6000, 64, 300, spread, 0)
    assert estimate(X)
    model = ECSAGO(random_state=0, backend="cpu").fit(X)
    assert model.route_ == "graph" and ari(y, model.labels_) > 0.95


def test_a_graph_that_cannot_grow_warns(small_graph, monkeypatch, caplog):
    monkeypatch.setattr(capacity, "MAX_ANCHORS", 64)
    ECSAGO(random_state=0, backend="cpu").fit(topics(10_000, 64, 100, 1.2, 0)[0])
    assert "limit of 64 anchors" in caplog.text and "of a coarse level" in caplog.text


@pytest.mark.parametrize("draw", ["normal", "uniform", "exponential", "laplace"])
def test_a_cloud_hides_no_clusters(draw):
    rng = np.random.default_rng(0)
    rows = np.float32(getattr(rng, draw)(size=(10_000, 20)))
    assert not hides_clusters(rows, partial(open_backend, device=Device("cpu")), rng, 1)
