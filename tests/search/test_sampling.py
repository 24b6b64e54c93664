"""The sample, on cases small enough to work by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ecsago_islands.backends.reference import ReferenceBackend
from ecsago_islands.config import Config
from ecsago_islands.parallel.rows import DistributedRows, Partition
from ecsago_islands.preprocess.blocks import draw_indices
from ecsago_islands.search.sample.drawing import draw_sample, without_outliers, without_repeats
from ecsago_islands.sizing import sample_size


def column(values):
    return np.array(values, np.float32).reshape(-1, 1)


def distinct(values):
    return without_repeats(column(values), np.random.default_rng(0), Partition()).rows.ravel()


@pytest.mark.parametrize(
    ("rows", "min_size", "size"),
    [(500, None, 500), (40_000, None, 32_768), (10**6, None, 128_000), (10**6, 50, 320_000)],
)
def test_the_sample_holds_16_rows_of_the_smallest_cluster(rows, min_size, size):
    # Of a million rows, clusters of 1,000 / 8 = 125 are sought by default.
    assert sample_size(rows, Config(min_cluster_size=min_size)) == size


@given(st.integers(1, 50), st.integers(1, 9), st.integers(0, 99))
def test_each_equal_range_of_rows_gives_one(size, width, seed):
    drawn = draw_indices(size * width, size, np.random.default_rng(seed))
    assert (drawn // width).tolist() == list(range(size))


def test_copies_are_dropped_and_the_order_is_kept():
    rows = distinct([7, 0.5, 7, -0.0, 3, 0, 11, 7, 20, 21.5, 40, 90])
    assert rows.tolist() == [7, 0.5, 0, 3, 11, 20, 21.5, 40, 90]


def test_copies_on_a_grid_are_spread_over_their_cells():
    grid = np.repeat([0, 2, 4, 6, 8], 50)
    rows = distinct(grid)
    assert len(set(rows)) == 250
    assert 1.6 < np.abs(rows - grid).max() <= 2


def test_a_few_categories_keep_narrow_cells():
    categories = np.repeat([0, 8], 50)
    assert 0.7 < np.abs(distinct(categories) - categories).max() <= 1


def test_up_to_four_far_rows_are_dropped():
    # The others span 0 to 10, and a row may lie half of that beyond them.
    usual = list(np.linspace(0, 10, 900))
    for far, dropped in (([14], 0), ([16], 1), ([-99, 99, 99, 99], 4), ([99] + [0] * 8, 1)):
        chosen, box = without_outliers(rows := column(usual + far), Partition())
        kept = rows[chosen]
        assert (len(kept), box.low, box.high) == (900 + len(far) - dropped, kept.min(), kept.max())
    five_in_one_group = ([99] + [0] * 8) * 5
    assert without_outliers(column(usual + five_in_one_group), Partition())[0].all()


def test_a_sample_reports_what_was_drawn_and_its_box():
    rows = DistributedRows(ReferenceBackend(column([1, 2, 2, 2, 5, 9, 14, 30])), Partition())
    sample = draw_sample(rows, 8, np.random.default_rng(0))
    assert (sample.rows.shape, sample.drawn) == ((6, 1), 8)
    assert (sample.low[0], sample.high[0]) == (1, 30)
