"""Splits, merges and names, in the estimator and with `edit`."""

import copy
import pickle
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from support import ROOT, read, topics

from benchmarks.data import nested
from ecsago_islands import ECSAGO
from ecsago_islands.cli import main

X = topics(900, 5)[0]
X[3, 0], X[4] = np.nan, 9


@pytest.fixture(scope="module")
def fitted():
    return ECSAGO(random_state=0, backend="cpu", n_clusters=5).fit(X)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, fitted):
    monkeypatch.chdir(tmp_path)
    fitted.save("r.h5")


def assert_consistent(model):
    labels, tree, filled = model.labels_, model.tree_, np.unique(model.labels_[model.labels_ >= 0])
    assert np.array_equal(model.predict(X), labels)
    assert np.array_equal(tree["label"][model.leaves_][labels >= 0], labels[labels >= 0])
    assert len(model.names_) == len(model.stability_) == model.n_clusters_ > labels.max()
    assert model.transform(X[5:9]).shape == (4, model.n_clusters_)
    assert np.isfinite(model.cluster_centers_).all()
    exemplars = model.exemplar_indices_[filled]
    assert (exemplars[:, 0] >= 0).all() and (labels[exemplars] == filled[:, None])[
        exemplars >= 0
    ].all()


@given(st.data())
def test_any_edits_keep_the_other_clusters_and_survive_a_pickle(fitted, data):
    model = copy.copy(fitted)
    for _ in range(data.draw(st.integers(1, 4))):
        before, centers, count = model.labels_, model.cluster_centers_, model.n_clusters_
        numbers = st.sampled_from(np.unique(before[before >= 0]).tolist())
        touched = data.draw(st.lists(numbers, min_size=1, max_size=3, unique=True))
        inside = np.isin(before, touched)
        if len(touched) > 1:
            assert model.merge(touched) is model
            assert set(model.labels_[inside]) == {min(touched)} and model.n_clusters_ == count
        elif len(set(model.leaves_[inside])) >= (parts := data.draw(st.integers(2, 4))):
            found, sizes = np.unique(
                model.split(touched[0], parts).labels_[inside], return_counts=True
            )
            assert found.tolist() == [*touched, *range(count, count + parts - 1)]
            assert (np.diff(sizes) <= 0).all()
        others = np.unique(before[~inside & (before >= 0)])
        assert np.array_equal(model.labels_[~inside], before[~inside])
        assert np.array_equal(model.cluster_centers_[others], centers[others])
    assert_consistent(model)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.labels_)
    assert np.array_equal(model.predict(X, n_clusters=5), fitted.labels_)


def test_a_split_with_no_count_finds_the_stable_parts_and_undoes_a_merge():
    rows, groups, y = nested(3, 4, 8, 3000, 0)
    model = ECSAGO(random_state=0, n_clusters=3).fit(rows)
    assert adjusted_rand_score(groups, model.merge([0, 2]).split(0).labels_) > 0.99
    for label in np.unique(model.labels_[model.labels_ >= 0]):
        model.split(label)
    assert adjusted_rand_score(y, model.labels_) > 0.97


def test_the_command_does_what_the_estimator_does_and_keeps_the_file_whole(fitted, capsys):
    pd.DataFrame(X).add_prefix("x").assign(id=[f"0{i}" for i in range(900)]).to_parquet("t.parquet")
    assert main(["t.parquet", "--id-column=id", "--seed=0", "--backend=cpu", "--clusters=5"]) == 0
    Path("t.parquet").rename("moved.parquet")
    flags = "--split", "1:3", "--merge", "4,2", "--merge=0,4", "--name", "2=a=b", "--name", "1=é"
    assert main(["edit", "t.clusters.h5", "-o", "e.h5", *flags]) == 0
    expected = ECSAGO.load("t.clusters.h5").split(1, 3).merge([0, 2, 4]).rename({0: "a=b", 1: "é"})
    edited = ECSAGO.load("e.h5")
    assert np.array_equal(edited.labels_, expected.labels_)
    assert edited.names_.tolist() == expected.names_.tolist() == ["a=b", "é", *[""] * 5]
    assert read("e.h5", "clusters/sizes")[[2, 4]].tolist() == [0, 0]
    assert read("e.h5", "ids")[-1] == b"0899" and Path("e.h5").read_bytes().endswith(b"ECSAGO\0\1")
    assert main(["predict", "e.h5", "moved.parquet", "-o", "l.h5"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [words[1] for words in lines if words[0] == "clusters"] == ["5", "5", "5"]
    for name in ("labels", "membership"):
        assert np.array_equal(read("l.h5", name), read("e.h5", name))

    assert main(["edit", "e.h5", "-o", "f.h5", "--clusters", "5", "--name", "3=x"]) == 0
    assert main(["edit", "f.h5", "-o", "g.h5", "--clusters", "7", "--split", "0:2"]) == 0
    assert np.array_equal(read("f.h5", "labels"), read("t.clusters.h5", "labels"))
    finer, level = ECSAGO.load("g.h5"), edited.predict(X, n_clusters=7)
    assert np.array_equal(finer.labels_[level != 0], level[level != 0]) and finer.n_clusters_ == 8
    same = [np.array_equal(finer.labels_ == k, read("f.h5", "labels") == 3) for k in range(8)]
    assert (finer.names_ == "x").tolist() == same
    assert_consistent(finer)


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ("--split 5", "no cluster 5; they are 0 to 4"),
        ("--merge 0,-1", "no cluster -1"),
        ("--name 9=x", "no cluster 9"),
        ("--split 0:1", "in 2 to"),
        ("--split 0:9999", "not in 9,999"),
        ("--split 0@0", "node 0 of the tree does not divide cluster 0"),
        ("--split 0 --merge 0,1", "two steps"),
        ("--merge 2,2", "two clusters or more"),
        ("--name x", "as in 3=TEXT"),
        ("", "nothing to edit"),
        ("--split 0 -o r.h5 --overwrite", "would replace the input"),
        ("--split 0 -o out.csv", "would be HDF5"),
    ],
)
def test_mistakes_get_one_line_and_write_nothing(flags, text, capsys):
    assert main(["edit", "r.h5", "-o", "out.h5", *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert text in line and [path.name for path in Path().iterdir()] == ["r.h5"]


def test_a_refused_edit_leaves_the_estimator_as_it_was(fitted):
    model = copy.copy(fitted).merge([3, 4])
    model.split(0, len(set(model.leaves_[model.labels_ == 0])))
    labels = model.labels_
    for edit, text in {
        lambda: model.split(0): "single leaf",
        lambda: model.split(4): "is empty",
        lambda: model.split(1.0): "whole number",
        lambda: model.merge(1): "a list",
        lambda: model.rename({1: "a", 2: 7}): "must be text",
    }.items():
        with pytest.raises(ValueError, match=text):
            edit()
    assert model.labels_ is labels and not model.names_.any()


@pytest.mark.parametrize(
    "line", ["edit --name 0=a", "export", "sample --rows 5", "duplicates r.h5 --distance 1"]
)
def test_a_result_with_no_tree_is_refused(line, capsys):
    name, *flags = line.split()
    output = {"edit": "out.h5", "export": "out"}.get(name, "out.csv")
    assert main([name, str(ROOT / "tests/formats/result-3.h5"), *flags, "-o", output]) == 2
    assert "has no tree" in capsys.readouterr().err and not Path(output).exists()


def test_damaged_leaves_are_not_copied(capsys):
    with h5py.File("r.h5") as file:
        place = file["leaves"].id.get_offset()
    with Path("r.h5").open("rb+") as file:
        file.seek(place + 400)
        file.write(b"\1\0\0\0")
    assert main(["edit", "r.h5", "-o", "out.h5", "--name", "0=a"]) == 2
    assert "/leaves does not match" in capsys.readouterr().err and not Path("out.h5").exists()


def test_an_edited_result_of_format_4_opens_whole():
    path = ROOT / "tests/formats/result-4-edited.h5"
    model = ECSAGO.load(path)
    assert model.names_.tolist() == ["fruit", "", "", "", ""]
    assert np.bincount(model.labels_, minlength=5).tolist() == read(path, "clusters/sizes").tolist()
    assert main(["export", str(path), "-o", "t"]) == 0
    assert pd.read_csv("t/clusters.csv").words[0] == "fruit apple pear"
