"""The float16 passes against the float64 reference, within the error that they promise."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from support.passes import opened, problem

from benchmarks.data import planted
from ecsago_islands import ECSAGO
from ecsago_islands.backends.passes import radial_edges
from ecsago_islands.backends.reference import ReferenceBackend

pytestmark = pytest.mark.gpu

SHAPES = [(1, 18, 1), (777, 18, 33), (5001, 32, 260), (901, 129, 50), (403, 1000, 140)]
LONG = (600_001, 18, 3)  # its slabs take several runs of tiles


@pytest.fixture(autouse=True)
def at_any_size(tensor_cores, monkeypatch):
    monkeypatch.setattr("ecsago_islands.backends.cuda.balls.LEAST_TENSOR_VALUES", 0)


def on_tensor_cores(backend, centers, radii2):
    from ecsago_islands.backends.cuda.tensor import TensorBatch

    chosen = np.zeros(len(centers), bool)
    for part, upload in backend.balls.batches(centers, radii2):
        chosen[part] = isinstance(upload(centers[part], radii2[part]), TensorBatch)
    return chosen


def check_within_the_bound(backend, rows, centers, radii2):
    from ecsago_islands.backends.cuda.tensor import ERROR

    sums, shifts = backend.ball_sums(centers, radii2), backend.mean_shift_sums(centers, radii2)
    below = np.cumsum(backend.radial_histograms(centers, radii2), axis=1)
    distances = np.sqrt(ReferenceBackend(rows).distances2(centers))
    for k, (distance, edges) in enumerate(zip(distances, radial_edges(radii2), strict=True)):
        radius = np.sqrt(radii2[k])
        slack, ordered = ERROR * radius, np.sort(distance)
        inner, outer = (np.searchsorted(ordered, np.sqrt(edges) + s) for s in (-slack, slack))
        assert np.all((inner <= below[k]) & (below[k] <= outer))
        assert below[k, -1] == sums.count[k] == shifts[k, -1]
        nearest = ordered[: sums.count[k]]
        assert abs(sums.d2[k] - np.sum(nearest**2)) <= 1e-3 * radii2[k] * len(nearest)

        sure = distance < radius - slack
        missing = shifts[k, :-1] - (rows[sure] - centers[k].astype(float)).sum(axis=0)
        allowed = (radius + slack) * (sums.count[k] - sure.sum() + 1e-5 * sums.count[k])
        assert np.linalg.norm(missing) <= allowed


@pytest.mark.parametrize("shape", [*SHAPES, LONG], ids=str)
def test_passes_match_the_reference(shape):
    unit = 2.0 ** (25 if shape[1] % 2 else -20)
    rows, centers, radii2 = problem(*shape, offset=2)
    rows, centers, radii2 = rows * unit, centers * unit, radii2 * unit**2
    with opened("cuda", rows) as backend:
        assert on_tensor_cores(backend, centers, radii2).all()
        check_within_the_bound(backend, rows, centers, radii2)


def test_a_stretch_rounds_as_all_rows_do(monkeypatch):
    rows, centers, radii2 = problem(5001, 32, 260, offset=2)
    rows[-1] *= 1000
    monkeypatch.setattr("ecsago_islands.backends.cuda.balls.LEAST_TENSOR_VALUES", rows.size)
    with opened("cuda", rows) as backend:
        parts = backend.stretch(0, 384), backend.stretch(384, len(rows))
        assert on_tensor_cores(parts[0], centers, radii2).all()
        for name in ("radial_histograms", "mean_shift_sums"):
            whole, first, rest = (getattr(b, name)(centers, radii2) for b in (backend, *parts))
            assert np.array_equal(whole, first + rest)


def test_balls_that_float16_would_blur_are_measured_in_float32():
    rows, centers, radii2 = problem(3000, 32, 6)
    rows[:1000] += 1e4
    rows[1000:2000] *= 1e-6
    centers[0] += 1e4  # far from the origin
    centers[1], radii2[1] = centers[1] * 1e-6, radii2[1] * 1e-12  # under float16's least step
    centers[2], radii2[2] = 1e9, 1e20  # beyond its greatest value
    with opened("cuda", rows) as backend:
        assert on_tensor_cores(backend, centers, radii2).tolist() == [False] * 3 + [True] * 3
        check_within_the_bound(backend, rows, centers, radii2)


@pytest.mark.parametrize("spread", [1, 30, 1000])
def test_tight_clusters_far_apart_get_the_labels_of_float32(spread, monkeypatch):
    rows, truth = planted(20_000, 32, 12, 0, 10, 10, seed=0)
    homes = np.random.default_rng(0).normal(size=(4, 32))
    rows += 1e4 + (spread - 1) * homes[truth % 4].astype(np.float32)
    labels = ECSAGO(backend="cuda", random_state=0).fit_predict(rows)
    monkeypatch.setattr("ecsago_islands.backends.cuda.balls.LEAST_TENSOR_VALUES", np.inf)
    assert np.array_equal(labels, ECSAGO(backend="cuda", random_state=0).fit_predict(rows))
    assert adjusted_rand_score(truth, labels) > 0.999
