"""A row meets only the anchors that are listed for its cell."""

import copy
import pickle
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import topics
from support.passes import (
    assert_close,
    clear_of_ties,
    mixture_problem,
    opened,
    random_descent,
    weight_table,
)

from benchmarks import data
from ecsago_islands import ECSAGO
from ecsago_islands.backends.cpu.backend import CpuBackend
from ecsago_islands.backends.passes import NEAREST_ANCHORS, Anchors, Nearest
from ecsago_islands.backends.reference import ReferenceBackend
from ecsago_islands.graph import routing
from ecsago_islands.utils.errors import InputError

X, Y = topics(3000, 12)


def on_cpu(rows):
    return CpuBackend(rows, None)


def with_cells(centers, sets=2):
    starts = np.arange(sets + 1) * len(centers) // sets
    return routing.routed(Anchors(np.float32(centers), starts), on_cpu)


@given(st.integers(200, 600), st.sampled_from([1, 3, 40]), st.integers(1, 4), st.integers(0, 9))
def test_every_cell_lists_enough_of_each_set_and_every_anchor_is_listed(count, columns, sets, seed):
    anchors = with_cells(np.random.default_rng(seed).lognormal(size=(count, columns)), sets)
    listed = anchors.routing.listed
    assert np.array_equal(np.unique(listed), np.arange(count))
    for bounds in anchors.routing.bounds:
        assert np.diff(bounds).min() >= NEAREST_ANCHORS
        own = listed[bounds[0] : bounds[-1]]
        assert (np.diff(own) > 0).all()
        assert np.array_equal(np.searchsorted(own, anchors.starts), bounds - bounds[0])


def test_anchors_that_are_all_alike_get_no_cells():
    assert with_cells(np.ones((400, 3))).routing is None


def test_a_row_meets_few_anchors_and_nearly_always_its_nearest():
    rows = np.float32(data.topics(12_000, 64, 100, 1.0, 0)[0])
    anchors, rest = with_cells(rows[:4000], sets=1), on_cpu(rows[4000:])
    assert np.diff(anchors.routing.bounds).mean() < 4000 / 10
    found, exact = (
        rest.nearest_anchors(a, 1)[0] for a in (anchors, Anchors.one_set(anchors.centers))
    )
    assert np.mean(found == exact) > 0.95


def test_no_broad_cell_lengthens_the_lists_that_rows_meet():
    rng = np.random.default_rng(0)
    means, y = rng.normal(size=(1500, 128)), np.arange(6000) % 1500
    rows = np.float32(means[y] + 0.4 * rng.normal(size=(len(y), 128)))
    cells = with_cells(rows, sets=1).routing
    met = np.diff(cells.bounds)[on_cpu(rows).assign(Nearest(cells.cells, cells.bias))[0]]
    assert met.mean() < 0.07 * len(rows)


@pytest.mark.parametrize(("columns", "block_rows"), [(3, 0), (32, 1152), (129, 0)])
def test_routed_passes_match_the_reference(backend_name, columns, block_rows):
    rows, mixture = mixture_problem((3000, columns, 7), 0)
    anchors, single = with_cells(rows[:700]), with_cells(rows[:700], sets=1)
    rows = clear_of_ties(clear_of_ties(rows[700:], anchors.routing.cells), single.routing.cells)
    descent, cut = random_descent(mixture, anchors)
    reference = ReferenceBackend(rows)
    with opened(backend_name, rows, block_rows=block_rows) as backend:
        assert_close(*(b.nearest_anchors(single, 2)[1] for b in (backend, reference)))
        ours, theirs = (weight_table(*b.anchor_weights(anchors), 700) for b in (backend, reference))
        assert_close(ours, theirs, 10)
        found, expected = (b.place(descent, cut) for b in (backend, reference))
    same = (found[2] == expected[2]) & (np.abs(found[3] - expected[3]) < 1e-3)
    assert same.mean() > 0.997


@pytest.mark.gpu
@pytest.mark.usefixtures("tensor_cores")
@pytest.mark.parametrize(("columns", "batch"), [(18, 1 << 28), (32, 1 << 20), (384, 1 << 22)])
def test_the_tensor_cores_route_to_the_bit_as_float32_does(columns, batch, monkeypatch):
    rows = np.float32(data.topics(30_001, columns, 40, 1.0, 0)[0])
    rows[:12_000:40] = rows[0]  # so many equal anchors leave their rows in doubt
    anchors, found = with_cells(rows[:12_000], sets=3), []
    ranking = "ecsago_islands.backends.cuda.ranking"
    monkeypatch.setattr(f"{ranking}.SHORTLIST_BYTES", batch)
    monkeypatch.setattr(f"{ranking}.CHUNK_LISTS", 60_000)
    with opened("cuda", rows) as backend:
        for least in np.inf, 0:
            monkeypatch.setattr(f"{ranking}.LEAST_PRODUCTS", least)
            found.append([*backend.anchor_weights(anchors), *backend.nearest_anchors(anchors, 2)])
    assert all(map(np.array_equal, *found))


def test_wide_rows_meet_the_anchors_once_to_be_counted_and_labelled(backend_name, monkeypatch):
    rows, mixture = mixture_problem((2000, 129, 7), 0)
    first, other = (random_descent(mixture, with_cells(rows[i : i + 700])) for i in (0, 700))
    search = "cpu.backend.CpuBackend._by_cell"
    if backend_name == "cuda":
        search = "cuda.anchors.CudaAnchors.weighed_chunks"
        monkeypatch.setattr("ecsago_islands.backends.cuda.anchors.COPIED_ROWS", 700)
    with opened(backend_name, rows) as backend:
        expected = [backend.stretch(384, 2000).place(*call) for call in (first, other)]
        backend.tip_counts(first[0])
        later = backend.stretch(384, 2000)
        assert all(map(np.array_equal, later.place(*other), expected[1]))
        monkeypatch.delattr(f"ecsago_islands.backends.{search}")
        for call in first, copy.deepcopy(first):
            assert all(map(np.array_equal, later.place(*call), expected[0]))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("routed") / "result.h5"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(routing, "LEAST_WORK", 0)
        model = ECSAGO(random_state=0, backend="cpu").fit(X)
    model.save(path)
    return model, path


def test_a_stored_result_routes_rows_as_its_run_did(stored):
    model, path = stored
    finest = max(model.levels_)
    assert data.ari(Y, model.labels_) > 0.9
    for again in ECSAGO.load(path), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(again.predict(X), model.labels_)
        assert np.array_equal(*(m.predict(X, n_clusters=finest) for m in (again, model)))


@pytest.mark.gpu
def test_cuda_labels_by_a_routed_result(stored):
    again = ECSAGO.load(stored[1]).set_params(backend="cuda")
    assert np.mean(again.predict(X) == stored[0].labels_) > 0.99


@pytest.mark.parametrize(
    ("name", "change"),
    [("listed", 10**6), ("listed", -1), ("bounds", 10**7), ("bounds", 0), ("cells", np.nan)],
)
def test_impossible_cells_are_refused(stored, tmp_path, name, change):
    with h5py.File(shutil.copy(stored[1], tmp_path), "r+") as file:
        del file.attrs["checksums"]
        file["descent/anchors/routing"][name][-1] = change
    with pytest.raises(InputError, match="not a whole result"):
        ECSAGO.load(tmp_path / "result.h5")
