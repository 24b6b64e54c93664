"""Niches, topologies and migration as pure functions. A niche here reaches 2 along a line."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import line_population

from ecsago_islands.parallel.hosts import hosted_islands
from ecsago_islands.search.migration import admit
from ecsago_islands.search.niching import find_niches, most_prominent, niche_leaders
from ecsago_islands.search.topology import senders

FACTOR = 4.0
individuals = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9)), min_size=1, max_size=12)


def settle(island, immigrants):
    after, accepted = admit(line_population(*island), line_population(*immigrants), FACTOR)
    return after.centers[:, 0].tolist(), accepted.tolist()


def test_leaders_are_the_fittest_of_distinct_niches():
    island = line_population([0, 1, 10, 20], [8, 9, 2, 5])
    assert niche_leaders(island, FACTOR).centers[:, 0].tolist() == [1, 20, 10]


def test_a_weak_peak_far_away_is_more_prominent_than_a_fit_slope():
    leaders = line_population([0, 3, 50], [9, 8, 1])
    assert most_prominent(leaders, 2).centers[:, 0].tolist() == [0, 50]


def test_the_smaller_scale_sets_the_niche_radius():
    island = line_population([0, 3], [2, 1], sigma2=[100, 1])
    assert find_niches(island, FACTOR)[0].tolist() == [0, 1]


def test_niches_in_blocks_match_the_plain_rule():
    rng = np.random.default_rng(0)
    places, fitness = rng.integers(0, 900, 700), rng.permutation(700)
    kept = []
    for i in np.argsort(-fitness):
        if all(abs(places[i] - places[k]) >= 2 for k in kept):
            kept.append(i)
    leaders, niche = find_niches(line_population(places, fitness), FACTOR)
    assert leaders.tolist() == kept
    assert np.all(np.abs(places[leaders][niche] - places) < 2)


def test_an_immigrant_competes_within_its_own_niche():
    island = [0, 1, 10, 10, 10], [5, 3, 1, 1, 1]
    assert settle(island, ([0.5], [4])) == ([0, 0.5, 10, 10, 10], [True])
    assert settle(island, ([0.5], [2])) == ([0, 1, 10, 10, 10], [False])


def test_a_new_niche_takes_the_weakest_place_in_the_most_crowded():
    island = [0, 1, 10, 11, 10.5], [1, 1, 9, 7, 8]
    assert settle(island, ([50], [0.1])) == ([0, 1, 10, 50, 10.5], [True])


def test_an_only_holder_is_never_evicted():
    assert settle(([0, 10], [1, 1]), ([50, 0.5], [9, 9])) == ([0, 10], [False, False])
    assert settle(([0, 10, 11], [1, 5, 4]), ([0.5], [9])) == ([0, 10, 0.5], [True])


def test_two_immigrants_of_one_new_niche_take_one_place():
    assert settle(([0, 0, 0], [3, 2, 1]), ([50, 51], [4, 5])) == ([0, 0, 51], [False, True])


@given(individuals, individuals)
def test_immigration_keeps_the_size_and_every_niche(residents, visitors):
    island, immigrants = (
        line_population(*zip(*group, strict=True)) for group in (residents, visitors)
    )
    after, accepted = admit(island, immigrants, FACTOR)
    assert len(after) == len(island)
    assert after.fitness.max() >= island.fitness.max()
    for leader in island.centers[find_niches(island, FACTOR)[0]]:
        assert np.abs(after.centers - leader).min() < 2
    assert set(immigrants.centers[accepted, 0]) <= set(after.centers[:, 0])


def test_fixed_topologies():
    assert senders("ring", 3, 0, 5) == [[2], [0], [1]]
    assert senders("all", 3, 0, 5) == [[1, 2], [0, 2], [0, 1]]


@pytest.mark.parametrize("topology", ["ring", "all", "random"])
def test_a_lone_island_has_no_senders(topology):
    assert senders(topology, 1, 0, 5) == [[]]


def test_the_random_topology_is_seeded_and_changes():
    routes = senders("random", 9, 7, 5)
    assert routes == senders("random", 9, 7, 5) != senders("random", 9, 7, 10)
    assert sorted(source for (source,) in routes) == list(range(9))
    assert all(route != [island] for island, route in enumerate(routes))


@given(st.integers(1, 40), st.integers(1, 40))
def test_every_island_has_one_host(islands, ranks):
    shares = [hosted_islands(islands, rank, ranks) for rank in range(ranks)]
    assert [island for share in shares for island in share] == list(range(islands))
    assert len(shares[0]) == max(map(len, shares)) <= min(map(len, shares)) + 1
