"""Clusters too rare for a sample: the scan of all rows, and the anchors that evolve on it."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, ellipsoid, execute, read
from support.passes import assert_close, clear_of_ties, opened, problem

from benchmarks.data import ari, class_f1, planted, rare_cells, topics
from ecsago_islands import ECSAGO
from ecsago_islands.backends.cpu.backend import CpuBackend
from ecsago_islands.backends.passes import Anchors
from ecsago_islands.backends.reference import ReferenceBackend
from ecsago_islands.backends.scans import Listed, Quotas, joining_scans, scan_of
from ecsago_islands.graph import evolution, islands, niches
from ecsago_islands.graph.routing import unrouted
from ecsago_islands.graph.rows import graph_rows
from ecsago_islands.parallel.rows import DistributedRows, Partition


def fit(rows, seed=0, backend="cpu", **options):
    return ECSAGO(random_state=seed, backend=backend, **options).fit(rows)


def test_a_scan_by_hand():
    owner, d2 = np.array([0, 0, 0, 1, 1, 0]), np.array([1.0, 9, 9, 20, 50, 3])
    scan = scan_of([(owner, d2)], Quotas(np.float32([1, 10]), np.array([9, 0]), 2))
    assert scan.counts.tolist() == [4, 2]
    assert scan.strange.row.tolist() == [1, 4]  # row 2 is a copy of row 1
    assert scan.members.row.tolist() == [0, 1, 5]


@given(st.integers(0, 99), st.sampled_from([3, 40, 10**6]), st.integers(0, 50), st.data())
def test_a_scan_is_the_same_however_the_rows_are_divided(seed, values, strange, data):
    rng = np.random.default_rng(seed)
    owner, d2 = rng.integers(6, size=300), rng.integers(values, size=300) / 7
    quotas = Quotas(np.float32(rng.uniform(1, 2, 6)), rng.integers(9, size=6), strange)
    cuts = [0, *sorted(data.draw(st.sets(st.integers(1, 299), max_size=4))), 300]
    whole = scan_of([(owner, d2)], quotas)
    parts = [(owner[a:b], d2[a:b]) for a, b in pairwise(cuts)]
    for joined in scan_of(parts, quotas), joining_scans(scan_of([one], quotas) for one in parts):
        assert np.array_equal(joined.counts, whole.counts)
        assert np.array_equal(joined.members.row, whole.members.row)
        assert np.array_equal(joined.strange.row, whole.strange.row)
    distinct = np.unique(np.column_stack([owner, np.float32(d2)]), axis=0)[:, 0].astype(int)
    assert len(whole.strange.row) == min(strange, len(distinct))
    drawn = np.minimum(quotas.members, np.bincount(distinct, minlength=6))
    assert np.array_equal(np.bincount(whole.members.owner, minlength=6), drawn)


@pytest.mark.parametrize(("columns", "block_rows"), [(2, 0), (32, 1152), (129, 0)])
def test_a_scan_matches_the_reference(backend_name, columns, block_rows):
    rows, centers, sigma2 = problem(4000, columns, 50)
    rows, anchors = clear_of_ties(rows, centers), Anchors.one_set(centers)
    quotas = Quotas(np.float32(sigma2), np.arange(50) % 3, 20)
    expected = ReferenceBackend(rows).scan(anchors, quotas)
    with opened(backend_name, rows, block_rows=block_rows) as backend:
        scan = backend.scan(anchors, quotas)
    assert np.array_equal(scan.counts, expected.counts)
    assert np.array_equal(scan.strange.row, expected.strange.row)
    assert_close(scan.strange.d2, expected.strange.d2)
    assert np.array_equal(np.sort(scan.members.owner), np.sort(expected.members.owner))


@pytest.mark.parametrize("seed", range(3))
def test_crowding_leaves_one_anchor_in_each_niche_whatever_its_size(seed):
    rng, y = np.random.default_rng(seed), np.repeat(np.arange(3), [900, 90, 12])
    points = np.float32(rng.normal(size=(len(y), 20)) + 15 * np.eye(20)[y])
    crowd = points[[0, 1, 2, 3, 4, 5, 900, 901, 902, 990]]
    habitat = evolution.Habitat(CpuBackend(points, None), unrouted)
    known = evolution.contest(habitat, np.float32(-15 * np.eye(20)))
    survivors = evolution.settled(habitat, crowd, known, gain=1)
    assert np.array_equal(survivors.owner, y)


@pytest.mark.parametrize("young", [0, 1, 2, 6, 7])
def test_meeting_the_known_anchors_once_gives_the_contest_of_all(backend_name, young):
    rows, centers, _ = problem(900, 5, 7)
    with opened(backend_name, clear_of_ties(rows, centers)) as backend:
        habitat = evolution.Habitat(backend, unrouted)
        known = evolution.contest(habitat, centers[young:])
        found = evolution.contest(habitat, centers[:young], known)
        expected = evolution.contest(habitat, centers)
    assert all(map(np.array_equal, vars(found).values(), vars(expected).values()))


@pytest.mark.parametrize("seed", [3, 13])
def test_a_population_too_rare_for_the_graphs_sample_is_a_cluster(backend_name, seed, monkeypatch):
    monkeypatch.setattr("ecsago_islands.sizing.NARROW_ROWS", 0)
    X, y = rare_cells(200_000, 40, seed)
    model = fit(X, seed, backend_name)
    assert class_f1(y, model.labels_)[0] > 0.8
    assert model.tree_["size"][0] == np.count_nonzero(model.labels_ >= 0)


@pytest.mark.parametrize("even", [2000, 6000])
@pytest.mark.parametrize("tied", [False, True])
def test_the_graphs_rows_stand_for_each_row_once(tied, even, monkeypatch):
    X, weights = topics(6000, 48, 200, 1.0, 0)[0], []

    def noted(source, *more):
        assert source.niches and bool(source.sample.ties) == tied
        weights.append((rows := graph_rows(source, *more)).weight.sum())
        return rows

    monkeypatch.setattr("ecsago_islands.sizing.GRAPH_ROWS", 2000)
    monkeypatch.setattr("ecsago_islands.tree.start.graph_rows", lambda s, _, *a: noted(s, even, *a))
    X[:, 0] = 0.2 * np.random.default_rng(0).poisson(0.7, len(X)) if tied else X[:, 0]
    fit(X)
    assert weights[0] == pytest.approx(len(X), rel=0.05)


@pytest.mark.gpu
def test_a_graph_that_outgrows_its_room_on_the_gpu_streams(monkeypatch):
    X = rare_cells(100_000, 40, 0)[0]
    expected = fit(X, backend="cuda").labels_
    monkeypatch.setattr("ecsago_islands.pipeline.held_rows", lambda *_: 50_000)
    assert np.array_equal(fit(X, backend="cuda").labels_, expected)
    monkeypatch.setattr("ecsago_islands.pipeline.held_rows", lambda *_: 10_000)  # the sample too
    assert ari(fit(X, backend="cuda").labels_, expected) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_the_far_rows_of_heavy_tails_are_no_clusters(seed):
    rng, y = np.random.default_rng(seed), np.arange(40_000) % 3
    X = ellipsoid(len(y), 14) * np.sqrt(6 / rng.chisquare(6, (len(y), 1))) + 12 * np.eye(14)[y]
    assert fit(X).n_clusters_ == 3


def test_islands_on_shards_find_a_rare_population(tmp_path):
    X, y = rare_cells(34_000, 15, 0)
    np.save(tmp_path / "rows.npy", X)
    flags = "rows.npy -o out.h5 --seed 0 --islands 3 --backend cpu --layout sharded"
    assert execute([*COMMAND, *flags.split()], tmp_path, 2).returncode == 0
    assert class_f1(y, read(tmp_path / "out.h5", "labels"))[0] > 0.8


@given(st.integers(1, 40), st.integers(1, 9), st.integers(0, 99))
def test_regions_are_dealt_to_islands_in_like_loads(regions, count, seed):
    rng = np.random.default_rng(seed)
    centers, load = np.float32(rng.integers(3, size=(regions, 4))), rng.integers(9, size=regions)
    loads = np.bincount(islands.dealt(centers, load, count), load, count)
    assert len(loads) == count and np.abs(loads - load.sum() / count).max() <= 2 * load.max()


def test_near_regions_go_to_one_island():
    corner = np.arange(80) % 4
    centers = (
        np.random.default_rng(0).normal(size=(80, 2))
        + [40, 15] * np.int8([[0, 0], [0, 1], [1, 0], [1, 1]])[corner]
    )
    assert ari(corner, islands.dealt(np.float32(centers), np.ones(80), 4)) == 1


@pytest.mark.parametrize("migration", [False, True])
def test_an_anchor_migrates_across_a_border_and_its_niche_is_merged(migration, monkeypatch):
    known = np.float32(np.outer(np.arange(-19, 20, 2), [10, 0, 0]))
    y = np.repeat(np.arange(3), 60)
    means = np.array([[-150, 60, 0], [0, 60, 0], [150, 60, 0]])  # the second is on the border
    points = np.float32(np.random.default_rng(0).normal(size=(len(y), 3)) + means[y])
    rows = DistributedRows(CpuBackend(points, None), Partition())
    strange = Listed(
        np.arange(len(y)), *map(np.ravel, rows.nearest_anchors(Anchors.one_set(known), 1))
    )
    arrived = []

    def bred(habitat, alive, immigrants, *rules):
        arrived.extend(immigrants)
        return evolution.bred(habitat, alive, immigrants, *rules)

    monkeypatch.setattr(islands, "bred", bred)
    habitat, rng = evolution.habitat_of(rows, strange, None, None), np.random.default_rng(0)
    archipelago, scale = islands.Archipelago(rows, 2, migration), np.ones(len(known))
    born = islands.offspring(archipelago, habitat, strange, scale, known, 5, rng)
    assert ari(y, born.owner) == 1
    assert bool(arrived) == migration and np.allclose(
        np.reshape(arrived, (-1, 3)), means[1], atol=3
    )


def test_a_search_that_stops_at_its_limit_warns(monkeypatch, caplog):
    monkeypatch.setattr(niches, "MAX_NICHES", 1)
    monkeypatch.setattr(niches, "FREED", 0)
    monkeypatch.setattr("ecsago_islands.sizing.GRAPH_ROWS", 2000)
    fit(topics(4000, 48, 200, 1.0, 0)[0])
    assert "limit of 1 niches" in caplog.text


@pytest.mark.parametrize("noise", ["label", "assign"])
def test_a_few_rows_far_from_round_clusters_are_a_cluster(backend_name, noise):
    y = np.repeat(np.arange(3), [120_000, 80_000, 15])
    X = np.random.default_rng(0).normal(size=(len(y), 8)) + 20 * np.eye(8)[y]
    model = fit(X, backend=backend_name, noise=noise)
    assert model.n_clusters_ == 3 and class_f1(y, model.labels_).min() > 0.99


@pytest.mark.parametrize("columns", [2, 3])
def test_sparse_noise_holds_no_clusters(columns):
    assert fit(planted(150_000, columns, 4, 0.01, 12, 3, 0)[0]).n_clusters_ == 4
