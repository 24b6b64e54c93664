"""EM, pruning and splitting, on cases small enough to work by hand."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ecsago_islands.backends.passes import OverlapGraph
from ecsago_islands.backends.reference import ReferenceBackend
from ecsago_islands.mixture.em import em_step, fit_em
from ecsago_islands.mixture.model import MixtureModel, number_clusters
from ecsago_islands.mixture.noise import without_broad_noise
from ecsago_islands.mixture.parameters import make_mixture
from ecsago_islands.mixture.pruning import bic_penalty, merging_loss, prune
from ecsago_islands.mixture.splitting import split


def on_a_line(centers, variance, counts, noise=0.0, width=100.0):
    variance, counts = (np.full(len(centers), values, float) for values in (variance, counts))
    return make_mixture(np.c_[centers].astype(float), variance, counts, noise, np.array([width]))


def rows_at(*places):
    return ReferenceBackend(np.c_[list(places)].astype(float))


def overlapping(*pairs):
    first, second = np.array(pairs, int).reshape(-1, 2).T
    return OverlapGraph(first, second, np.full(len(pairs), 100.0), np.zeros(len(pairs)))


def test_an_em_step_gives_far_apart_components_their_rows_mean_and_variance():
    after, overlap = em_step(rows_at(-1, 0, 4, 48, 52), on_a_line([0, 50], 1, 1))
    assert after.counts.tolist() == [3, 2]
    assert after.centers.ravel().tolist() == [1, 50]
    assert np.allclose(after.variance, [(4 + 1 + 9) / 3, 4])
    assert overlap.entropy.tolist() == [0]


def test_an_em_step_divides_a_row_between_components_by_their_densities():
    # At 1 both have the density of one deviation, so counts of 3 and 1 divide that row 3 to 1.
    after, overlap = em_step(rows_at(1), on_a_line([0, 2], 1, [3, 1]))
    assert np.allclose(after.counts, [0.75, 0.25])
    assert np.allclose(overlap.entropy, -0.75 * math.log(0.75) - 0.25 * math.log(0.25))


def test_an_em_step_gives_the_noise_its_responsibilities():
    # 100 noise rows over a width of 100 have density 1. So has this component, at its centre.
    mixture = on_a_line([0], 1, math.sqrt(2 * math.pi), noise=100)
    after = em_step(rows_at(0, 0, 40), mixture)[0]
    assert (after.counts[0], after.noise_count) == pytest.approx((1, 2))


def test_a_component_without_rows_stays_where_it_was():
    after = em_step(rows_at(-1, 1), on_a_line([0, 50], [1, 2], 1))[0]
    assert (after.centers[1, 0], after.variance[1]) == pytest.approx((50, 2))
    assert after.counts[1] < 1e-3


def test_em_ends_with_one_component_for_each_group_of_rows():
    rows = rows_at(*[-1, 0, 0, 1] * 3, *[49, 50, 50, 51] * 3)
    fitted = fit_em(rows, on_a_line([-0.5, 0.5, 48], 1, 8), bic_penalty(1, 8), rows)
    assert np.allclose(fitted.centers.ravel(), [0, 50])
    assert np.allclose([fitted.variance, fitted.counts], [[0.5, 0.5], [12, 12]])


def test_the_loss_of_a_merge():
    # Merged, the variance is 1 + 3² = 10. Each of the 20 rows loses half of log 10 in density, and
    # gains log 2 as its component is twice the size. The unit is the log of twice 10 rows.
    loss = merging_loss(on_a_line([0, 6], 1, 10), np.array([0]), np.array([1]), np.zeros(1))
    assert np.allclose(loss, 20 * (math.log(10) / 2 - math.log(2)) / math.log(20))


def test_a_pair_merges_only_if_it_loses_less_than_the_penalty():
    mixture = on_a_line([0, 6], 1, 10)  # loses 3.06, as above
    assert len(prune(mixture, overlapping((0, 1)), 3.0)) == 2
    assert len(prune(mixture, overlapping(), 3.1)) == 2
    merged = prune(mixture, overlapping((0, 1)), 3.1)
    assert (merged.centers[0, 0], merged.variance[0], merged.counts[0]) == (3, 10, 20)


def test_a_component_merges_once_a_round():
    pairs = overlapping((0, 1), (0, 2))
    assert sorted(prune(on_a_line([0, 0, 0], 1, 40), pairs, 1).counts) == [40, 80]


def test_a_component_no_denser_than_the_noise_joins_it():
    after = prune(on_a_line([0, 50], [1, 100], [500, 5], noise=100), overlapping(), 2)
    assert (after.counts.tolist(), after.noise_count) == ([500], 105)


@given(st.lists(st.tuples(st.floats(-9, 9), st.floats(0.1, 9), st.floats(3, 99)), min_size=2))
def test_merging_keeps_the_rows_count_mean_and_variance(components):
    def moments(mixture):
        x = mixture.centers[:, 0]
        return mixture.counts @ np.c_[np.ones(len(x)), x, x**2 + mixture.variance]

    before = on_a_line(*map(list, zip(*components, strict=True)))
    after = prune(before, overlapping(*((k, k + 1) for k in range(len(before) - 1))), np.inf)
    assert len(after) < len(before)
    assert np.allclose(moments(after), moments(before), atol=1e-6)


def test_a_component_over_all_others_becomes_noise():
    # The narrow two together have mean 0 and variance 26.
    narrow = without_broad_noise(on_a_line([-5, 0, 5], [1, 27, 1], [50, 30, 50]))
    assert (narrow.centers.ravel().tolist(), narrow.noise_count) == ([-5, 5], 30)
    assert without_broad_noise(on_a_line([-5, 0, 5], [1, 25, 1], [50, 30, 50])) is None


def test_the_widest_of_a_clouds_chance_pieces_is_not_noise():
    assert without_broad_noise(on_a_line([-0.1, 0, 0.1], [0.9, 1, 0.9], [15, 75, 10])) is None


def test_a_component_over_two_clusters_splits_once():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 20)) + 4 * np.repeat([-1, 1], 100)[:, None]
    whole = make_mixture(np.zeros((1, 20)), np.array([17.0]), np.array([200.0]), 0, np.ones(20))
    halves = split(ReferenceBackend(rows), whole, bic_penalty(20, 8), rng)
    assert np.allclose(halves.counts, [100, 100])


def test_a_small_cluster_is_dropped_and_the_rest_are_numbered_by_size():
    model = MixtureModel(on_a_line([0, 6, 20], 1, 1), np.arange(3), labels_noise=True)
    rows = rows_at(0, 0, 6, *[20] * 4)
    numbered, owned = number_clusters(rows, model, 2)
    assert owned.tolist() == [3, 4]
    assert numbered.label(rows).labels.tolist() == [1, 1, 1, 0, 0, 0, 0]
