"""Each backend against the float64 reference."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.passes import (
    TOLERANCE,
    Components,
    assert_close,
    clear_of_ties,
    mixture_problem,
    opened,
    overlap_table,
    problem,
    random_descent,
    weight_table,
)

from ecsago_islands.backends.passes import (
    AXIS_BINS,
    NEAREST_ANCHORS,
    STEPS,
    Anchors,
    HistogramAxes,
    Nearest,
    Passes,
    Projection,
    component_lengths,
    radial_edges,
)
from ecsago_islands.backends.reference import ReferenceBackend

# rows, columns, centres: ragged against every tile, on both sides of each code path
SHAPES = [
    (1, 1, 1),
    (1001, 1, 7),
    (40_003, 2, 131),
    (4099, 3, 97),
    (777, 18, 33),
    (5001, 32, 260),
    (901, 129, 50),
    (403, 1000, 401),
]
# with an offset, and the rows to stream at a time
CASES = [(shape, offset, 0) for shape in SHAPES for offset in (0, 1e4)] + [(SHAPES[5], 0, 1152)]


def check_balls(backend, rows, centers, radii2):
    """A row on a ball's very edge may fall either way, so two radii bracket the answer."""
    sums = backend.ball_sums(centers, radii2)
    inner, outer = (
        ReferenceBackend(rows).ball_sums(centers, radii2 * (1 + side * TOLERANCE))
        for side in (-0.2, 0.2)
    )
    assert np.all((inner.count <= sums.count) & (sums.count <= outer.count))
    assert np.all((inner.d2 * (1 - TOLERANCE) <= sums.d2) & (sums.d2 <= outer.d2 * (1 + TOLERANCE)))


def check_histograms_and_mean_shift(backend, rows, centers, outer2):
    reference = ReferenceBackend(rows)
    d2, edges = reference.distances2(centers), radial_edges(outer2).astype(float)
    below = np.cumsum(backend.radial_histograms(centers, outer2), axis=1)
    for mine, bins, counts in zip(np.sort(d2), edges, below, strict=True):
        inner, outer = (np.searchsorted(mine, bins * (1 + s * TOLERANCE)) for s in (-0.2, 0.2))
        assert np.all((inner <= counts) & (counts <= outer))

    clear = (np.abs(d2 / outer2[:, None] - 1) > 0.2 * TOLERANCE).all(axis=1)
    shifts, expected = (b.mean_shift_sums(centers, outer2)[clear] for b in (backend, reference))
    assert np.array_equal(shifts[:, -1], expected[:, -1])
    assert_close(shifts, expected, expected[:, -1:] * np.sqrt(outer2[clear, None]))


def test_a_backend_implements_every_declared_pass(backend_name):
    rows = np.zeros((1, 1), np.float32)
    with opened(backend_name, rows) as device:
        for backend in (device, ReferenceBackend(rows)):
            projection = backend.project(Nearest(rows), np.ones((1, 1)))
            for kind, implementation in ((Passes, backend), (Projection, projection)):
                declared = {name for name in vars(kind) if not name.startswith("_")}
                assert declared
                for name in declared:
                    assert getattr(type(implementation), name) is not getattr(kind, name)


def test_streamed_rows_are_projected_as_resident_ones_are(backend_name):
    rows, mixture = mixture_problem(SHAPES[3], 100)
    with opened(backend_name, rows, block_rows=1152) as backend:
        scatter, expected = (
            b.project(mixture, np.eye(3)).scatter() for b in (backend, ReferenceBackend(rows))
        )
    assert_close(scatter, expected, np.einsum("kii->k", expected)[:, None, None])


def test_the_comparison_fails_on_nan():
    with pytest.raises(AssertionError):
        assert_close(np.array([np.nan]), np.array([np.nan]))


def check_by_hand(backend):
    centers = np.array([[0, 0], [10, 0]], np.float32)
    # From the first centre d² is 0, 1, 4 and 100; a row at exactly the radius is outside.
    sums = backend.ball_sums(centers, np.array([4.0, 82.0]))
    assert (sums.count.tolist(), sums.d2.tolist()) == ([2, 2], [1, 81])
    sigma2 = np.array([0.5, 1.0])
    a, b = np.exp(-1), np.exp(-4)
    expected = np.array([[a, 2 * b, 1 + a + b, a + 4 * b], [0, 0, 1, 0]])
    assert_close(backend.nearest_moments(centers, sigma2).sums, expected)
    owner, d2 = backend.assign(Nearest(centers))
    assert (owner.tolist(), d2.tolist()) == ([0, 0, 0, 1], [0, 1, 4, 0])
    assert_close(backend.mean_shift_sums(centers[:1], np.array([5.0])), np.array([[1.0, 2, 3]]))

    # With noise at an nll of 1, the second row is split evenly and the third is noise.
    mixture = Components(centers, np.zeros(2), np.ones(2), noise_nll=1.0)
    near, far = 1 / (1 + a), 1 / (1 + np.exp(3))
    owner, share = backend.mixture_owners(mixture, np.arange(2))
    assert owner.tolist() == [0, 0, -1, 1]
    assert_close(share, np.array([near, 0.5, far, near]))
    assert_close(backend.mixture_sums(mixture).moments.weight, np.array([near + 0.5 + far, near]))


def test_four_rows_by_hand(backend_name):
    rows = np.array([[0, 0], [1, 0], [0, 2], [10, 0]], np.float32)
    check_by_hand(ReferenceBackend(rows))
    with opened(backend_name, rows) as backend:
        check_by_hand(backend)


@pytest.mark.parametrize(("shape", "offset", "block_rows"), CASES, ids=str)
def test_passes_match_the_reference(backend_name, shape, offset, block_rows):
    rows, centers, sigma2 = problem(*shape, offset)
    rows = clear_of_ties(rows, centers)
    reference = ReferenceBackend(rows)
    with opened(backend_name, rows, block_rows=block_rows) as backend:
        check_balls(backend, rows, centers, sigma2)
        check_histograms_and_mean_shift(backend, rows, centers, sigma2)

        moments, expected = (b.nearest_moments(centers, sigma2) for b in (backend, reference))
        assert_close(moments.weight, expected.weight)
        assert_close(moments.d2, expected.d2)
        assert_close(moments.shift, expected.shift, expected.weight[:, None] * shape[1] ** 0.5)

        (owner, d2), expected = (b.assign(Nearest(centers)) for b in (backend, reference))
        assert np.array_equal(owner, expected[0])
        assert_close(d2, expected[1])

        picks = np.array([len(rows) - 1, 0, 0])
        assert np.array_equal(backend.take(picks), rows[picks])


@pytest.mark.parametrize(("shape", "offset", "block_rows"), CASES, ids=str)
def test_mixture_passes_match_the_reference(backend_name, shape, offset, block_rows):
    rows, mixture = mixture_problem(shape, offset)
    count, reference = len(mixture.centers), ReferenceBackend(rows)
    with opened(backend_name, rows, block_rows=block_rows) as backend:
        sums, expected = (b.mixture_sums(mixture) for b in (backend, reference))
        scale = 1 + expected.moments.weight[:, None]
        assert_close(sums.moments.shift, expected.moments.shift, scale * shape[1] ** 0.5)
        assert_close(sums.moments.sums[:, -2:], expected.moments.sums[:, -2:], scale * shape[1])
        assert_close(np.float64(sums.noise), expected.noise)
        ours, theirs = (overlap_table(s.overlap, count + 1) for s in (sums, expected))
        assert_close(ours, theirs, 1 + theirs)

        cluster = np.arange(count) % 3
        (owner, share), expected = (
            b.mixture_owners(mixture, cluster) for b in (backend, reference)
        )
        assert np.array_equal(owner, expected[0])
        assert_close(share, expected[1], 1)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_projection_passes_match_the_reference(backend_name, shape):
    rows, mixture = mixture_problem(shape, 100)
    rng, count, width = np.random.default_rng(2), len(mixture.centers), min(shape[1], 16)
    directions = np.linalg.qr(rng.normal(size=(shape[1], width)))[0]
    starts = np.append(0, np.cumsum(rng.integers(4, size=count)))
    entries = rng.integers(5, size=starts[-1]), rng.uniform(0, AXIS_BINS, starts[-1])
    wanted = HistogramAxes(rng.normal(size=(5, width)), starts, *entries)
    with opened(backend_name, rows) as backend:
        projection, expected = (
            b.project(mixture, directions) for b in (backend, ReferenceBackend(rows))
        )
        scatter = expected.scatter()
        rounding = scatter[:, -1, -1] * component_lengths(mixture) ** 2 / STEPS
        scale = np.einsum("kii->k", scatter) + rounding / TOLERANCE
        assert_close(projection.scatter(), scatter, scale[:, None, None])
        counts = expected.histograms(wanted)
        # A row on a bin's very edge may fall either way.
        assert np.abs(projection.histograms(wanted) - counts).sum() <= 2 + TOLERANCE * counts.sum()


@pytest.mark.parametrize(("shape", "offset", "block_rows"), CASES, ids=str)
def test_anchor_passes_match_the_reference(backend_name, shape, offset, block_rows):
    rows, centers, _ = problem(shape[0], shape[1], shape[2] + 3 * NEAREST_ANCHORS, offset)
    anchors = Anchors(centers, np.array([0, NEAREST_ANCHORS, len(centers) // 2 + 3, len(centers)]))
    reference = ReferenceBackend(rows)
    # A weight is a difference of float32 distances, so its error grows as that shrinks.
    nearest, weights = reference.anchor_weights(anchors)
    d2 = np.take_along_axis(reference.distances2(centers).T, nearest, 1).reshape(len(rows), 3, -1)
    scale = np.maximum(0.1 * (d2[..., -1] / np.ptp(d2, axis=2)).max(axis=1), 1)
    with opened(backend_name, rows, block_rows=block_rows) as backend:
        ours = weight_table(*backend.anchor_weights(anchors), len(centers))
        assert_close(ours, weight_table(nearest, weights, len(centers)), scale[:, None])


@pytest.mark.parametrize("voting", [True, False])
@pytest.mark.parametrize(("shape", "offset", "block_rows"), CASES, ids=str)
def test_descents_match_the_reference(backend_name, shape, offset, block_rows, voting):
    rows, mixture = mixture_problem(shape, offset)
    rows, count = rows[:5001], shape[2] + 3 * NEAREST_ANCHORS
    centers = problem(shape[0], shape[1], count, offset)[1]
    centers += np.random.default_rng(0).normal(0, 0.3, centers.shape).astype(np.float32)
    anchors = Anchors(centers, np.array([0, NEAREST_ANCHORS, count // 2 + 3, count]))
    descent, cut = random_descent(mixture, anchors if voting else None, labels_noise=not offset)
    expected = ReferenceBackend(rows).place(descent, cut)
    with opened(backend_name, rows, block_rows=block_rows) as backend:
        found, counts = backend.place(descent, cut), backend.tip_counts(descent)
    assert [array.dtype for array in found] == [np.int32, np.float32] * 2
    assert np.array_equal(counts, np.bincount(found[2][found[2] >= 0] - 100, None, descent.tips))
    # Rounding may turn a tied vote, or put a row on the other side of the fence.
    same = (found[0] == expected[0]) & (found[2] == expected[2])
    same &= (np.abs(found[1] - expected[1]) < 1e-3) & (np.abs(found[3] - expected[3]) < 1e-3)
    assert (~same).sum() <= 0.003 * len(rows)


@given(
    st.integers(1, 900), st.sampled_from([1, 2, 3, 129]), st.integers(1, 200), st.integers(0, 99)
)
def test_sums_add_across_blocks_of_rows(backend_name, n_rows, columns, n_centers, seed):
    rows, centers, sigma2 = problem(n_rows + 1, columns, n_centers, seed=seed)
    cut = 1 + seed % n_rows
    sums = []
    for block in (rows, rows[:cut], rows[cut:]):
        with opened(backend_name, block) as backend:
            check_balls(backend, block, centers, sigma2)
            sums.append(backend.ball_sums(centers, sigma2).d2)
    assert_close(sums[1] + sums[2], sums[0])


@pytest.mark.parametrize("columns", [2, 32, 129])
def test_a_centre_gets_the_same_bits_in_any_batch_on_any_threads(backend_name, columns):
    rows, centers, radii2 = problem(30_001 if columns < 100 else 3001, columns, 4200)
    with opened(backend_name, rows, threads=3) as backend:
        whole = backend.ball_sums(centers, radii2)
        histograms, shifts = (
            backend.radial_histograms(centers, radii2),
            backend.mean_shift_sums(centers, radii2 / 2),
        )
        moments = backend.nearest_moments(centers[:9], radii2[:9])
    with opened(backend_name, rows, threads=1) as backend:
        for part in (slice(5, 6), slice(37, 240), slice(4001, None)):
            alone = backend.ball_sums(centers[part], radii2[part])
            assert np.array_equal(alone.count, whole.count[part])
            assert np.array_equal(alone.d2, whole.d2[part])
            assert np.array_equal(
                backend.radial_histograms(centers[part], radii2[part]), histograms[part]
            )
            assert np.array_equal(
                backend.mean_shift_sums(centers[part], radii2[part] / 2), shifts[part]
            )
        assert np.array_equal(backend.nearest_moments(centers[:9], radii2[:9]).sums, moments.sums)


@pytest.mark.parametrize("shape", [SHAPES[2], SHAPES[5], (5001, 129, 50)], ids=str)
def test_sums_have_the_same_bits_however_the_rows_are_divided(backend_name, shape):
    rows, mixture = mixture_problem(shape, 100)
    centers, scales = mixture.centers, np.full(shape[2], 1.1 * shape[1])

    def sums(passes):
        expectation = passes.mixture_sums(mixture)
        return [
            expectation.moments.sums,
            expectation.noise,
            *vars(expectation.overlap).values(),
            passes.nearest_moments(centers, scales).sums,
            passes.mean_shift_sums(centers, scales),
            passes.radial_histograms(centers, scales),
            passes.project(mixture, np.eye(shape[1])[:, :2]).scatter(),
        ]

    with opened(backend_name, rows) as backend:
        parts = [backend.stretch(*ends) for ends in pairwise([0, 384, 1536, len(rows)])]
        divided = Passes(lambda name, *given: (getattr(part, name)(*given) for part in parts))
        for whole, added in zip(sums(backend), sums(divided), strict=True):
            assert np.array_equal(whole, added)


def test_an_empty_batch_of_balls_gives_empty_answers(backend_name):
    rows, centers, radii2 = problem(100, 3, 0)
    with opened(backend_name, rows) as backend:
        assert len(backend.radial_histograms(centers, radii2)) == 0
        assert len(backend.mean_shift_sums(centers, radii2)) == 0


def test_sums_stay_exact_beyond_float32s_reach(backend_name):
    n_rows = (1 << 24) + 3
    with opened(backend_name, np.ones((n_rows, 1), np.float32)) as backend:
        sums = backend.ball_sums(np.zeros((1, 1), np.float32), np.array([2.0]))
        moments = backend.nearest_moments(np.ones((1, 1), np.float32), np.ones(1))
    assert sums.count[0] == sums.d2[0] == moments.weight[0] == n_rows


@pytest.mark.gpu
def test_rows_beyond_two_to_the_31_values():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 12e9:
        pytest.skip("needs 12 GB of free GPU memory")
    rows = np.zeros(((1 << 26) + 70, 32), np.float32)
    rows[-5:] = 3
    centers = np.array([np.zeros(32), np.full(32, 3)], np.float32)
    with opened("cuda", rows) as backend:
        assert backend.ball_sums(centers, np.ones(2)).count.tolist() == [len(rows) - 5, 5]
        assert backend.nearest_moments(centers, np.ones(2)).weight.tolist() == [len(rows) - 5, 5]
        assert backend.assign(Nearest(centers))[0][-6:].tolist() == [0, 1, 1, 1, 1, 1]
