"""The valley tests, on cases small enough to work by hand. The two means lie in bins 16 and 48."""

import numpy as np
import pytest

from ecsago_islands.backends.passes import AXIS_BINS
from ecsago_islands.backends.reference import ReferenceBackend
from ecsago_islands.mixture.parameters import make_mixture
from ecsago_islands.mixture.valleys.linking import link_by_valleys
from ecsago_islands.mixture.valleys.significance import Valley, dips, gaps, is_valley


def level(height, bins, sunk_to):
    counts = np.full((1, AXIS_BINS), height)
    counts[0, bins] = sunk_to
    return counts


@pytest.mark.parametrize(
    ("low", "error", "found"), [(49, 25, True), (50, 1, False), (49, 26, False)], ids=str
)
def test_a_valley_is_both_deep_and_beyond_chance(low, error, found):
    assert is_valley(Valley(0.5, 2), low, 100, error) == found


@pytest.mark.parametrize(
    ("height", "bins", "sunk_to", "found"),
    [
        (100, slice(26, 38), 40, True),
        (100, slice(26, 38), 60, False),  # too shallow
        (5, slice(26, 38), 2, False),  # 3 rows fewer in a bin is 2.1 standard errors
        (100, slice(2, 12), 0, False),  # not between the means
        (100, slice(26, 64), 0, False),  # a slope, with no peak beyond
    ],
    ids=str,
)
def test_a_dip(height, bins, sunk_to, found):
    assert dips(level(height, bins, sunk_to), np.ones(1), Valley(0.5, 3)).tolist() == [found]


def test_smoothing_hides_a_narrow_dip_that_the_gap_test_finds():
    narrow = level(10, slice(31, 33), 0)
    assert not dips(narrow, np.array([4.0]), Valley(0.3, 4))[0]
    # None of 40 rows falls in 2 bins of 6. The likelihood ratio gives z² = 80 log(6 / 4) = 32.4.
    assert [gaps(narrow, 0, Valley(0.3, z))[0] for z in (5.6, 5.8)] == [True, False]


def test_a_gap_needs_rows_on_both_sides():
    assert not gaps(level(10, slice(31, 64), 0), 1000, Valley(0.3, 4))[0]


def test_components_join_along_even_rows_and_not_across_a_gap():
    rows = np.r_[np.linspace(0, 20, 400), np.linspace(24, 34, 200)][:, None]
    centers = np.array([[5.0], [15], [29]])
    mixture = make_mixture(centers, np.full(3, 100 / 12), np.full(3, 200.0), 0, np.array([34.0]))
    cluster, low_dimensional = link_by_valleys(ReferenceBackend(rows), mixture)
    assert (cluster.tolist(), low_dimensional) == ([0, 0, 1], True)
