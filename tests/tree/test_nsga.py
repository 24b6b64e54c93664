"""The NSGA-II core, against its definition and against two known fronts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from ecsago_islands.tree.front.nsga import TOURNAMENT_DRAWS, Runs, evolve, survivors


def sorted_by_definition(points):
    no_worse = (points[:, None] <= points).all(axis=2)
    beats = no_worse & (~no_worse.T | np.triu(np.ones_like(no_worse), 1))
    front, crowding = np.full(len(points), -1), np.zeros(len(points))
    while (left := front < 0).any():
        members = np.flatnonzero(left & ~beats[left].any(axis=0))
        front[members] = front.max() + 1
        for values in points.T:
            line = members[np.argsort(values[members])]
            crowding[line[[0, -1]]] = np.inf
            crowding[line[1:-1]] += (values[line[2:]] - values[line[:-2]]) / np.ptp(values[line])
    return front, crowding


def assert_as_defined(steps, objectives):
    found = steps.sort_fronts(steps.put(objectives))
    fronts, crowdings, orders = map(
        steps.get, (*found, steps.best_first(*found, objectives.shape[1]))
    )
    for run, points in enumerate(objectives):
        front, crowding = sorted_by_definition(points)
        assert np.array_equal(fronts[run], front)
        assert np.array_equal(crowdings[run], crowding)
        assert np.array_equal(orders[run] - run * len(points), np.lexsort((-crowding, front)))


def test_sorting_by_hand(steps):
    points = steps.put(np.array([[[0.0, 4], [1, 2], [3, 3], [4, 0], [1, 2], [3, 1]]]))
    front, crowding = map(steps.get, steps.sort_fronts(points))
    assert front.tolist() == [[0, 0, 2, 0, 1, 0]]
    assert crowding[0, [0, 1, 5, 3]].tolist() == [np.inf, 3 / 4 + 3 / 4, 3 / 4 + 2 / 4, np.inf]
    kept = survivors(steps, 4, Runs(steps.put(np.arange(6).reshape(1, 6, 1)), points))
    assert kept.genes.ravel().tolist() == [0, 3, 1, 5]


@given(st.integers(0, 2**32), st.integers(1, 60), st.sampled_from([2, 6, 10**6]))
def test_sorting_follows_the_definition_with_ties(steps, seed, size, values):
    objectives = np.random.default_rng(seed).integers(values, size=(3, size, 2))
    assert_as_defined(steps, objectives.astype(float))


def test_sorting_takes_thousands(steps):
    assert_as_defined(steps, np.random.default_rng(0).random((2, 2051, 2)))


@given(st.integers(1, 9), st.integers(1, 70), st.sampled_from([np.int16, np.float64]))
def test_joining_and_taking_follow_the_definition(steps, size, width, dtype):
    rng = np.random.default_rng(size)
    parties = [(999 * rng.random((3, n, width))).astype(dtype) for n in (size, 4)]
    both, members = np.hstack(parties), rng.integers(3 * (size + 4), size=(2, 5))
    joined = steps.join(*map(steps.put, parties))
    assert np.array_equal(steps.get(joined), both)
    taken = steps.take(joined, steps.put(members))
    assert np.array_equal(steps.get(taken), np.vstack(both)[members])


def zdt1(x):
    g = 1 + 9 * x[..., 1:].mean(axis=-1)
    return np.stack([x[..., 0], g * (1 - np.sqrt(x[..., 0] / g))], axis=-1)


def binh_korn(unit):
    x, y = 5 * unit[..., 0], 3 * unit[..., 1]
    excess = np.maximum((x - 5) ** 2 + y**2 - 25, 0)
    excess += np.maximum(7.7 - (x - 8) ** 2 - (y + 3) ** 2, 0)
    objectives = np.stack([4 * x**2 + 4 * y**2, (x - 5) ** 2 + (y - 5) ** 2], axis=-1)
    return np.where(excess[..., None] > 0, 1000 + excess[..., None], objectives)


LINE = np.linspace(0, 1, 2000)
ZDT1_FRONT = np.column_stack([LINE**2, 1 - LINE])
BINH_KORN_FRONT = binh_korn(np.column_stack([LINE, np.minimum(5 * LINE / 3, 1)]))


@pytest.mark.parametrize(
    ("problem", "width", "generations", "known"),
    [(zdt1, 30, 250, ZDT1_FRONT), (binh_korn, 2, 50, BINH_KORN_FRONT)],
    ids=["ZDT1", "Binh-Korn"],
)
def test_every_run_reaches_and_covers_the_known_front(steps, problem, width, generations, known):
    def score(genes):
        return Runs(steps.put(genes), steps.put(problem(genes)))

    def breed(mothers, fathers, draws):
        mothers, fathers, draws = map(steps.get, (mothers, fathers, draws))
        share, chance, step = np.split(draws, 3, axis=-1)
        genes = mothers + (2 * share - 0.5) * (fathers - mothers)
        return score(np.clip(genes + (chance < 1 / width) * (2 * step - 1) ** 3 / 4, 0, 1))

    rng = np.random.default_rng(0)
    runs = survivors(steps, 90, score(rng.random((3, 90, width))))
    draws = rng.random((generations, 3, 90, TOURNAMENT_DRAWS + 3 * width))
    runs = evolve(steps, runs, breed, *np.split(draws, [TOURNAMENT_DRAWS], axis=-1))
    for found in steps.get(runs.objectives):
        apart = cdist(found / np.ptp(known, axis=0), known / np.ptp(known, axis=0))
        assert apart.min(axis=1).mean() < 0.01
        assert apart.min(axis=0).mean() < 0.01
        assert apart.min(axis=0).max() < 0.05
