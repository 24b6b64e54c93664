from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import line_population

from ecsago_islands import ECSAGO
from ecsago_islands.backends.reference import ReferenceBackend
from ecsago_islands.config import Config
from ecsago_islands.parallel.rows import DistributedRows, Partition
from ecsago_islands.presets.thesis import Thesis
from ecsago_islands.search.generators import Generators
from ecsago_islands.search.haea import adapt_rates, choose_operators, next_generation
from ecsago_islands.search.operators import (
    gaussian_mutation,
    isotropic_mutation,
    linear_crossover,
    local_crossover,
    nearest_child,
)
from ecsago_islands.search.population import Population, unpack

seeds = st.integers(0, 2**63 - 1)


def random_population(size, columns, seed=0):
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(size, columns)).astype(np.float32)
    return Population(centers, *rng.uniform(1, 2, (4, size)), np.full((size, 2), 0.5))


def test_scale_climbing_by_hand():
    # The box gives scales from 0.1 to 10, and a row counts while d² < 2.408 s².
    # From s² = 2 the ball holds 0, ±1 and ±2: s² = 2, so nothing moves and fitness is 5 / 2.
    # From s² = 1 it holds 0 and ±1: s² = 2 / 3 and fitness 4.5, which the next step repeats.
    rows = np.array([[-2.0], [-1], [0], [1], [2], [18]])
    whole = DistributedRows(ReferenceBackend(rows), Partition())
    thesis = Thesis(whole, 20.0**2, Config("thesis", weight_threshold=0.3))
    sigma2, fitness = thesis.climb(
        whole, np.array([[0.0], [0], [18], [9]]), np.array([2.0, 1, 1, 1])
    )
    assert np.allclose(sigma2, [2, 2 / 3, 0.1, 1])
    assert np.allclose(fitness, [2.5, 4.5, 10, 0])


def test_roulette_follows_the_rates():
    rates = np.tile([0.2, 0.5, 0.3], (4, 1))
    assert choose_operators(rates, np.array([0.0, 0.21, 0.69, 0.999])).tolist() == [0, 1, 1, 2]


def test_rates_are_rewarded_punished_and_renormalised():
    success, learning = np.array([True, False]), np.array([0.5, 0.5])
    rates = adapt_rates(np.full((2, 2), 0.5), np.array([0, 1]), success, learning)
    assert np.allclose(rates, [[0.6, 0.4], [2 / 3, 1 / 3]])


def test_crowding_takes_the_nearest_distinct_child():
    alpha = np.array([[0.25, 0.5], [0.75, 1.0], [0.0, 0.0]])
    children = nearest_child(np.zeros((3, 2)), np.full((3, 2), 4.0), alpha)
    assert children.tolist() == [[1, 2], [1, 0], [4, 4]]


@given(seeds)
def test_crossover_stays_between_the_parents(seed):
    pair = random_population(2, 5)
    children = linear_crossover(pair, np.arange(2), Generators(seed, [0], 1, 2))
    assert np.all(children >= pair.centers.min(axis=0) - 1e-6)
    assert np.all(children <= pair.centers.max(axis=0) + 1e-6)
    assert not np.any(np.all(children == pair.centers, axis=1))


def test_mutation_moves_one_coordinate_by_the_scale():
    parents = random_population(4000, 3)
    steps = (
        gaussian_mutation(parents, np.arange(4000), Generators(0, [0], 1, 4000)) - parents.centers
    )
    assert np.all(np.count_nonzero(steps, axis=1) == 1)
    assert abs(np.std(steps.sum(axis=1) / np.sqrt(parents.sigma2)) - 1) < 0.05


def test_only_a_fitter_child_replaces_its_parent():
    parents = line_population([0, 10, 20], [1, 2, 3])
    operators = [lambda population, members, rngs: population.centers[members] + 1] * 2

    def score(centers, parents):
        return line_population(centers, [2, 2, 2], sigma2=7)

    after = next_generation(parents, operators, score, Generators(0, [0], 1, 3))
    assert after.centers[:, 0].tolist() == [1, 10, 20]
    assert (after.sigma2.tolist(), after.fitness.tolist()) == ([7, 1, 1], [2, 2, 3])


@pytest.mark.parametrize(
    "operators", [[linear_crossover, gaussian_mutation], [local_crossover, isotropic_mutation]]
)
@given(seeds, st.integers(2, 9))
def test_an_island_evolves_alike_alone_and_in_a_batch(operators, seed, size):
    def step(population, islands):
        return next_generation(
            population,
            operators,
            lambda centers, parents: replace(parents, centers=centers, fitness=centers[:, 0] + 1.0),
            Generators(seed, islands, 4, size),
        )

    three = random_population(3 * size, 4)
    batched = step(three, [0, 1, 2]).split(3)[2]
    assert np.array_equal(batched.pack(), step(three.split(3)[2], [2]).pack())


def test_streams_differ_by_seed_island_and_generation():
    keys = [(0, [0], 0), (1, [0], 0), (0, [1], 0), (0, [0], 1)]
    assert len({Generators(*key, 4).uniform(np.arange(4)).tobytes() for key in keys}) == 4


def test_packing_loses_nothing():
    population = random_population(5, 3)
    for name, array in vars(unpack(population.pack(), 3)).items():
        assert array.dtype == getattr(population, name).dtype
        assert np.array_equal(array, getattr(population, name))


@pytest.mark.parametrize("size", [1e-299, 1e-200, 1e-160])
def test_values_too_small_to_tell_apart_have_memberships(size):
    X = size * np.random.default_rng(0).normal(size=(60, 2))
    model = ECSAGO(preset="thesis", scale="standard", backend="cpu", random_state=0).fit(X)
    assert ((model.membership_ >= 0) & (model.membership_ <= 1)).all()
