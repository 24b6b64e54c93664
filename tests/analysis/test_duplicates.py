"""Near-duplicate rows, against brute force."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from support import COMMAND, blobs, execute, topics

from ecsago_islands.analysis import duplicates
from ecsago_islands.backends.cpu import backend as cpu
from ecsago_islands.backends.device import Device
from ecsago_islands.backends.factory import open_backend
from ecsago_islands.backends.reference import ReferenceBackend
from ecsago_islands.backends.searches import Searches
from ecsago_islands.cli import main
from ecsago_islands.parallel.communicator import Communicator


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def with_near_copies(rows, columns, seed=0):
    """Unit rows, of which a third lie at any small distance from an earlier or later one."""
    rng, X = np.random.default_rng(seed), topics(rows, 5, columns)[0]
    copies = rng.choice(rows, rows // 3)
    blur = rng.uniform(0, 0.5, (len(copies), 1)) * (rng.random((len(copies), 1)) < 0.8)
    X[copies] = (
        X[rng.choice(rows, len(copies))] + blur * rng.normal(size=X[copies].shape) / columns**0.5
    )
    return np.float32(X / np.linalg.norm(X, axis=1, keepdims=True))


def assert_deduplicated(X, rows, keep, radius, left=0.02):
    near = cdist(X, X) <= radius * (1 - 1e-6)
    np.fill_diagonal(near, False)
    kept = np.delete(np.arange(len(X)), rows)
    assert (np.linalg.norm(np.float64(X[rows]) - X[keep], axis=1) <= radius * (1 + 1e-6)).all()
    assert len(set(rows)) == len(rows) and np.isin(keep, kept).all()
    assert near[np.ix_(kept, kept)].sum() <= left * near.sum()


def found_in(X, radius, backend_name="cpu", block_rows=0):
    rows, usable = open_backend(X, Device(backend_name, 2), block_rows), np.ones(len(X), bool)
    found = duplicates.find_duplicates(
        rows, usable, radius**2, np.random.default_rng(0), Communicator()
    )
    assert found.settled
    return np.flatnonzero(found.keep >= 0), found.keep[found.keep >= 0]


@pytest.mark.parametrize(
    ("columns", "offset", "unit"), [(3, 0, 1), (18, 50, 2**24), (384, 0, 1), (384, 3, 1e-9)]
)
@pytest.mark.parametrize("radius", [0, 0.3, 1e9])
def test_searches_agree_with_the_reference(
    backend_name, columns, offset, unit, radius, monkeypatch
):
    monkeypatch.setattr("ecsago_islands.backends.cpu.searches.MEMBERS", 200)
    if backend_name == "cuda":
        monkeypatch.setattr("ecsago_islands.backends.cuda.searches.BATCH_ENTRIES", 900)
    rng, X = np.random.default_rng(0), np.float32(unit * (with_near_copies(1500, columns) + offset))
    members, queries = np.array([1, 700, 128, 129, 5, 300]), np.array([3, 1100, 128, 1, 129, 40])
    limits = [np.sort(rng.integers(0, m + 1, q)) for m, q in zip(members, queries, strict=True)]
    searches = Searches(
        *(rng.integers(1500, size=members.sum()), np.append(0, members.cumsum())),
        *(rng.integers(1500, size=queries.sum()), np.append(0, queries.cumsum())),
        np.concatenate(limits, dtype=np.int32),
    )
    expected = ReferenceBackend(X).first_near(searches, (unit * radius) ** 2)
    assert 0 < np.mean(expected >= 0) < 1
    for block_rows in (0, 384):
        rows = open_backend(X, Device(backend_name, 2), block_rows)
        assert np.array_equal(rows.first_near(searches, float(unit * radius) ** 2), expected)


@pytest.mark.parametrize("radius", [0.0, 0.35, 0.9])
def test_pairs_across_cells_are_found(backend_name, radius, monkeypatch):
    monkeypatch.setattr(duplicates, "ONE_CELL_ROWS", 100)
    X = with_near_copies(3000, 48)
    rows, keep = found_in(X, radius, backend_name)
    assert len(rows) > 100
    assert_deduplicated(X, rows, keep, radius)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=60), st.integers(0, 4))
def test_in_one_cell_no_pair_is_left_and_the_first_copy_is_kept(places, radius):
    X = np.float32(places)[:, None]
    rows, keep = found_in(X, radius)
    assert_deduplicated(X, rows, keep, radius, left=0)
    assert 0 not in rows
    assert radius or keep.tolist() == [places.index(places[row]) for row in rows]


@pytest.mark.parametrize("kind", ["copies", "chain"])
def test_the_work_stays_far_from_quadratic(kind, monkeypatch):
    rng, pairs, first_near = np.random.default_rng(0), [], cpu.first_near
    X = np.float32(rng.normal(size=(60_000, 4)))
    X[rng.random(len(X)) < 0.9] = 0
    X = X if kind == "copies" else np.float32(np.c_[np.arange(len(X)) * 2e-4])

    def counted(rows, searches, *others):
        pairs.append(searches.limits.sum(dtype=np.int64))
        return first_near(rows, searches, *others)

    monkeypatch.setattr(cpu, "first_near", counted)
    rows, _ = found_in(X, 1e-3)
    assert len(rows) > 0.75 * len(X)
    assert len(pairs) < 40 and sum(pairs) < 0.1 * len(X) ** 2


def test_ranks_list_what_one_does_with_ids_and_skipped_rows(folder, backend_name):
    X = with_near_copies(21_000, 16) * np.linspace(1, 9, 21_000, dtype="f4")[:, None]
    X[[5, 6]], X[7, 0] = 0, np.nan
    pd.DataFrame({"id": [f"0{i}" for i in range(len(X))], "v": list(X)}).to_parquet("t.parquet")
    flags = "--metric=cosine", "--id-column=id", "--seed=0", "--preset=thesis", "--generations=2"
    assert main(["t.parquet", *flags, "--backend", backend_name]) == 0
    line = (
        "duplicates",
        "t.clusters.h5",
        "t.parquet",
        "--similarity=0.99",
        "--backend",
        backend_name,
    )
    assert main([*line, "-o", "one.parquet"]) == 0
    outcome = execute([*COMMAND, *line, "-o", "three.parquet"], folder, ranks=3)
    assert outcome.returncode == 0 and "ranks 3" in outcome.stderr, outcome.stderr
    one = pd.read_parquet("one.parquet")
    assert one.equals(pd.read_parquet("three.parquet")) and len(one) > 1500
    assert [*one.id, *one.keep_id] == [f"0{row}" for row in (*one.row, *one.keep)]
    assert not {5, 6, 7} & {*one.row, *one.keep}
    a, b = (
        X[rows] / np.linalg.norm(X[rows], axis=1, keepdims=True) for rows in (one.row, one.keep)
    )
    assert (a * b).sum(axis=1).min() > 0.99 - 1e-6


def test_distances_are_in_the_inputs_units_and_mistakes_write_nothing(capsys):
    X = 1000 + 30 * blobs()[0]
    for name, rows in {"t.npy": X, "fewer.npy": X[1:], "turned.npy": X[::-1]}.items():
        np.save(name, rows)
    assert main(["t.npy", "--seed=0", "--generations=0"]) == 0
    for line, text in {
        "t.npy --similarity 0.9": "give --distance",
        "t.npy --distance -1": "0 or more",
        "t.npy": "--similarity --distance is required",
        "fewer.npy --distance 3": "599 rows",
        "turned.npy --distance 3": "another order",
    }.items():
        assert main(["duplicates", "t.clusters.h5", *line.split(), "-o", "out.csv"]) == 2
        assert text in capsys.readouterr().err and not Path("out.csv").exists()
    assert main(["duplicates", "t.clusters.h5", "t.npy", "--distance=3", "-o", "out.csv"]) == 0
    found = pd.read_csv("out.csv")
    assert list(found) == ["row", "keep"]
    assert_deduplicated(X, found.row, found.keep, 3, left=0)
