"""Ranking by way of the tensor cores gives the bits of float32, and so the reference's answer."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.passes import (
    Components,
    assert_close,
    mixture_problem,
    opened,
    overlap_table,
    problem,
    random_descent,
)

from ecsago_islands.backends.passes import Anchors, Nearest
from ecsago_islands.backends.reference import ReferenceBackend

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("tensor_cores")]

RANKING = "ecsago_islands.backends.cuda.ranking"


@pytest.fixture
def doubted(monkeypatch):
    """Makes jobs of any size use shortlists, and lists the share of rows that each doubted."""
    from ecsago_islands.backends.cuda.ranking import Shortlists

    shares, settle = [], Shortlists.settle

    def watched(self, rows, *results):
        lists = settle(self, rows, *results)
        shares.append(max(map(len, lists)) / len(rows))
        return lists

    monkeypatch.setattr(Shortlists, "settle", watched)
    monkeypatch.setattr(f"{RANKING}.LEAST_CENTERS", 0)
    monkeypatch.setattr(f"{RANKING}.LEAST_PRODUCTS", 0)
    return shares


def every_ranking(backend, mixture):
    count, columns = mixture.centers.shape
    anchors, cluster = Anchors(mixture.centers, np.array([0, count // 3, count])), np.arange(count)
    sums = backend.mixture_sums(mixture)
    return [
        *backend.assign(mixture),
        *backend.assign(Nearest(mixture.centers)),
        backend.nearest_moments(mixture.centers, columns / mixture.rate).sums,
        sums.moments.sums,
        sums.noise,
        *vars(sums.overlap).values(),
        *backend.mixture_owners(mixture, cluster % 3),
        backend.tip_counts(random_descent(mixture)[0]),
        backend.project(mixture, np.eye(columns)[:, :2]).scatter(),
        *backend.anchor_weights(anchors),
        *backend.place(*random_descent(mixture, anchors)),
    ]


def check_same_bits(rows, mixture, **constants):
    with opened("cuda", rows.astype(np.float32)) as backend, pytest.MonkeyPatch.context() as patch:
        patch.setattr(f"{RANKING}.LEAST_PRODUCTS", np.inf)
        patch.setattr(f"{RANKING}.BUSY_WARPS", 1)
        expected = every_ranking(backend, mixture)
        patch.undo()
        for name, value in constants.items():
            patch.setattr(f"{RANKING}.{name}", value)
        for ours, theirs in zip(every_ranking(backend, mixture), expected, strict=True):
            assert np.array_equal(ours, theirs)


def mixture_of(centers, rate, seed=0):
    rng = np.random.default_rng(seed)
    count = len(centers)
    rates = rate * rng.uniform(1, 1.1, count)
    return Components(centers.astype(np.float32), rng.normal(size=count), rates, 60.0)


@pytest.mark.parametrize(
    "shape", [(777, 18, 33), (5001, 32, 260), (901, 129, 700), (403, 1000, 401)], ids=str
)
def test_shortlists_match_the_reference(shape, doubted):
    rows, mixture = mixture_problem(shape, 1)
    cluster, reference = np.arange(shape[2]) % 3, ReferenceBackend(rows)
    with opened("cuda", rows) as backend:
        ours, theirs = (b.mixture_owners(mixture, cluster) for b in (backend, reference))
        sums, expected = (b.mixture_sums(mixture) for b in (backend, reference))
    assert np.array_equal(ours[0], theirs[0])
    assert_close(ours[1], theirs[1], 1)
    assert_close(sums.moments.weight, expected.moments.weight, 1 + expected.moments.weight)
    ours, theirs = (overlap_table(s.overlap, shape[2] + 1) for s in (sums, expected))
    assert_close(ours, theirs, 1 + theirs)
    check_same_bits(rows, mixture)
    assert np.mean(doubted) < 0.3


@pytest.mark.parametrize("unit", [2.0**-30, 1, 2.0**27])
def test_few_ordinary_rows_are_left_in_doubt(unit, doubted):
    rows, centers, _ = problem(20_000, 129, 3000)
    check_same_bits(rows * unit, mixture_of(centers * unit, 0.3 / unit**2))
    assert max(doubted) < 0.02


def test_tight_clusters_far_out_fall_back_to_float32(doubted):
    rows, centers, _ = problem(3000, 32, 900, offset=1e4)
    check_same_bits(rows, mixture_of(centers, 0.5), CHUNK_LISTS=1000, SHORTLIST_BYTES=1 << 18)
    assert min(doubted) > 0.9


@pytest.mark.parametrize("copies", [2, 7, 300])
def test_of_duplicate_centres_the_first_wins(copies, doubted):
    rows, centers, _ = problem(2000, 32, 600 // copies)
    mixture = Components(np.tile(centers, (copies, 1)), *np.ones((2, copies * len(centers))))
    check_same_bits(rows, mixture)
    with opened("cuda", rows) as backend:
        assert backend.assign(mixture)[0].max() < len(centers)


def test_exact_ties_on_a_lattice(doubted):
    rng = np.random.default_rng(0)
    rows, centers = rng.integers(2, size=(3000, 18)), rng.integers(2, size=(5000, 18))
    mixture = Components(centers.astype(np.float32), np.zeros(5000), np.ones(5000))
    check_same_bits(rows, mixture, LEAST_SPLITS=1, BUSY_WARPS=1)
    with opened("cuda", rows.astype(np.float32)) as backend:
        assert np.array_equal(backend.assign(mixture)[0], ReferenceBackend(rows).assign(mixture)[0])


def test_values_that_all_round_the_same_way(doubted):
    """Each is just short of halfway between two float16 values, so the errors add up."""
    rng = np.random.default_rng(0)
    rows, centers = (1 + (rng.integers(40, size=(n, 1000)) + 0.499) / 1024 for n in (500, 40))
    check_same_bits(rows, mixture_of(centers, 100))


def test_rows_and_centres_beyond_the_range_of_float16(doubted):
    rows, centers, _ = problem(3000, 32, 400)
    rows[::5] *= np.geomspace(1, 2.0**50, 600)[:, None]
    rows[1::5] *= 1e-9
    centers[::4] *= 1e-9
    check_same_bits(rows, mixture_of(centers, 0.5))
    centers[7] = 2.0**30
    check_same_bits(rows, mixture_of(centers, 0.5))


@settings(max_examples=12)
@given(st.integers(1, 700), st.integers(15, 700), st.sampled_from([0, 3, 30]), st.integers(0, 99))
def test_components_of_any_widths(doubted, n_rows, count, offset, seed):
    rows, centers, _ = problem(n_rows, 32, count, offset, seed)
    variance = 2.0 ** np.random.default_rng(seed).choice([-50, -3, 0, 0, 0.5, 1, 20], count)
    centers[: n_rows // 2] = rows[: min(n_rows // 2, count)]
    mixture = Components(centers, 16 * np.log(variance), 0.5 / variance)
    check_same_bits(rows, replace(mixture, noise_nll=40.0 + seed))


def test_the_overlaps_of_many_components_are_sparse():
    count = 60_000  # a table of all pairs would take 58 GB
    centers = np.zeros((count, 18), np.float32)
    centers[:, 0] = np.arange(count)
    rows = centers[:-1] + np.eye(18, dtype=np.float32)[0] / 4
    with opened("cuda", rows) as backend:
        overlap = backend.mixture_sums(Components(centers, *np.full((2, count), 16.0))).overlap
    assert np.array_equal(overlap.first, np.arange(count - 1))
    assert np.array_equal(overlap.second, overlap.first + 1)
    assert np.all(overlap.rows == 1)
