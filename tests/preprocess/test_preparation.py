"""Rows as they reach a backend."""

from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.passes import opened

from ecsago_islands.backends.device import Device
from ecsago_islands.config import Config
from ecsago_islands.parallel.rows import Partition
from ecsago_islands.preprocess.fitting import fit_preparation
from ecsago_islands.readers.table.record import Table


def prepared_and_expected(values, usable):
    values[~usable, -1], config = np.nan, Config(scale="standard")
    prepared = fit_preparation(Table(values, "rows"), config, Partition(device=Device("cpu", 2)))
    how = prepared.preparation
    return prepared, (values[usable] - how.shift) / (how.scale * how.unit)


@given(st.lists(st.booleans(), min_size=1, max_size=40).filter(any), st.data())
def test_any_stretch_of_rows_leaves_out_the_skipped_ones(usable, data):
    usable = np.array(usable)
    values = np.random.default_rng(0).normal(size=(len(usable), 3))
    prepared, expected = prepared_and_expected(values, usable)
    start = data.draw(st.integers(0, len(expected) - 1))
    out = np.empty((data.draw(st.integers(1, len(expected) - start)), 3), np.float32)
    prepared.fill(start, out)
    assert np.allclose(out, expected[start : start + len(out)], rtol=1e-6)
    aligned = []
    for low, high in pairwise(sorted({0, start, len(expected)})):
        first, gaps = prepared.gaps(low, high)
        assert first == len(aligned)
        aligned += np.insert(np.arange(low, high), gaps, -2).tolist()
        part = prepared.stretch(low, high)
        assert (part.first, part.first + len(part.values)) == (first, len(aligned))
        assert part.skipped.tolist() == np.flatnonzero(~usable[first : len(aligned)]).tolist()
    assert np.array_equal(aligned, np.where(usable, np.cumsum(usable) - 1, -2))


def test_rows_arrive_whole_through_several_buffers(backend_name):
    rng = np.random.default_rng(0)
    values = rng.random((600_001, 32), np.float32)
    prepared, expected = prepared_and_expected(values, rng.random(len(values)) > 0.01)
    with opened(backend_name, prepared, threads=4) as backend:
        assert np.allclose(backend.take(np.arange(len(expected))), expected, rtol=1e-6)
