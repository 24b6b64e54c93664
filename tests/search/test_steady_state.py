from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from support import line_population
from support.passes import problem

from benchmarks.data import planted
from ecsago_islands import ECSAGO
from ecsago_islands.backends.device import Device
from ecsago_islands.backends.factory import open_backend
from ecsago_islands.search.generators import Generators
from ecsago_islands.search.operators import isotropic_mutation
from ecsago_islands.search.steady_state import best_and_roulette, blend, next_families, pair_off

seeds = st.integers(0, 2**32)
OPERATORS = [isotropic_mutation] * 2


def peaks_at_tens(centers, parents):
    """The peak at 10 k is k + 1 times as high as the one at 0."""
    peak = np.rint(centers[:, 0] / 10)
    fitness = (peak + 1) / (1 + np.abs(centers[:, 0] - 10 * peak))
    return replace(parents, centers=centers, fitness=fitness.astype(float))


def scattered(places):
    population = line_population(places, np.ones(len(places)), sigma2=0.01)
    return peaks_at_tens(population.centers, population)


def test_children_reach_half_the_gap_beyond_each_parent():
    children = blend(np.zeros(3), np.full(3, 4.0), np.array([0, 0.5, 1]))
    assert children.tolist() == [-2, 2, 6]


def test_the_best_stays_with_one_other_by_rank():
    fitness = np.tile([2.0, 9, 1, 5], (4, 1))
    kept = best_and_roulette(fitness, np.array([0, 0.49, 0.51, 0.84]))
    assert kept.tolist() == [[1, 3], [1, 3], [1, 0], [1, 2]]


@given(seeds, st.integers(2, 200))
def test_mates_share_an_island_and_a_ball_and_no_two_singles_could(seed, size):
    rng = np.random.default_rng(seed)
    centers, radius2 = rng.random((2 * size, 3), np.float32), rng.random(2 * size) ** 4
    order = np.append(rng.permutation(size), size + rng.permutation(size))
    mate = pair_off(centers, radius2, order, size)

    everyone = np.arange(2 * size)
    fit = np.square(centers[:, None] - centers).sum(axis=2) < np.minimum.outer(radius2, radius2)
    fit &= np.equal.outer(everyone // size, everyone // size) & ~np.eye(2 * size, dtype=bool)
    paired = everyone[mate >= 0]
    assert np.array_equal(mate[mate[paired]], paired)
    assert fit[paired, mate[paired]].all()
    assert not fit[mate < 0][:, mate < 0].any()


@given(seeds)
def test_every_niche_keeps_its_members_and_climbs(seed):
    niche = np.repeat([0, 1, 2], [1, 4, 7])
    first = population = scattered(10 * niche + np.random.default_rng(seed).uniform(0.2, 0.6, 12))
    for generation in range(30):
        streams = Generators(seed, [0], generation, 12)
        before, population = (
            population,
            next_families(population, OPERATORS, peaks_at_tens, streams),
        )
        assert np.array_equal(np.rint(population.centers[:, 0] / 10), niche)
        for k in range(3):
            assert population.fitness[niche == k].max() >= before.fitness[niche == k].max()
    assert population.fitness[0] > first.fitness[0]
    assert population.fitness[5:].max() > first.fitness[5:].max()


@given(seeds, st.integers(2, 9))
def test_an_island_evolves_alike_alone_and_in_a_batch(seed, size):
    def step(population, islands):
        return next_families(
            population, OPERATORS, peaks_at_tens, Generators(seed, islands, 4, size)
        )

    three = scattered(np.random.default_rng(seed).uniform(0, 4, 3 * size))
    batched = step(three, [0, 1, 2]).split(3)[2]
    assert np.array_equal(batched.pack(), step(three.split(3)[2], [2]).pack())


@pytest.mark.parametrize(
    ("preset", "shape"), [("auto", (4000, 16, 8, 0.2, 10, 10)), ("thesis", (2000, 2, 4, 0, 12, 1))]
)
def test_it_scores_as_the_generational_scheme_does(preset, shape, backend_name):
    X, y = planted(*shape, 0)
    usual, steady = (
        ECSAGO(preset=preset, scheme=scheme, backend=backend_name, islands=2, random_state=0).fit(X)
        for scheme in ("generational", "steady-state")
    )
    assert adjusted_rand_score(y, steady.labels_) >= adjusted_rand_score(y, usual.labels_) - 0.03
    assert adjusted_rand_score(y, steady.labels_) > 0.9
    assert steady._result.migrations["accepted"].any()
    courses = (fit._result.history["mean_fitness"][:, :5] for fit in (usual, steady))
    assert not np.array_equal(*courses)


@pytest.mark.gpu
@pytest.mark.parametrize("count", [0, 900, 4500])
def test_a_ball_gets_the_same_bits_on_any_streams(count, monkeypatch):
    import cupy

    monkeypatch.setattr("ecsago_islands.backends.cuda.balls.LEAST_TENSOR_VALUES", 0)
    monkeypatch.setattr("ecsago_islands.backends.cuda.balls.LEAST_PAIRS", 0)
    rows, centers, radii2 = problem(1001, 18, count)
    rows[::3] += 1e3
    centers[::3] += 1e3  # too far out for float16, so both kinds of batch are in flight

    def passes(streams):
        with closing(open_backend(rows, Device("cuda", streams=streams))) as backend:
            sums = vars(backend.ball_sums(centers, radii2)).values()
            others = (
                backend.radial_histograms(centers, radii2),
                backend.mean_shift_sums(centers, radii2),
            )
        return np.column_stack([*sums, *others])

    assert np.array_equal(passes(4), passes(1))
    callers = cupy.cuda.Stream(non_blocking=True).use()
    inside, left = passes(4), cupy.cuda.get_current_stream()
    cupy.cuda.Stream.null.use()
    assert left.ptr == callers.ptr
    assert np.array_equal(inside, passes(1))


@pytest.mark.gpu
@pytest.mark.parametrize(("scheme", "streams"), [("generational", 1), ("steady-state", 4)])
def test_families_are_scored_on_several_streams(scheme, streams, monkeypatch):
    import cupy

    from ecsago_islands.backends.cuda import exact

    used, launch = set(), exact.launch

    def noted(*arguments):
        used.add(cupy.cuda.get_current_stream().ptr)
        launch(*arguments)

    monkeypatch.setattr(exact, "launch", noted)
    X, y = planted(2_000_000, 3, 5, 0, 10, 1, 0)
    labels = ECSAGO(scheme=scheme, backend="cuda", population=2048, random_state=0).fit_predict(X)
    assert len(used) == streams
    assert adjusted_rand_score(y, labels) > 0.99
