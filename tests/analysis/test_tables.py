"""`export` and `sample`."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import blobs, read

from ecsago_islands import ECSAGO
from ecsago_islands.analysis.balancing import balanced_sample
from ecsago_islands.cli import main
from ecsago_islands.results.result_file import read_summary

X, Y = blobs((700, 200, 70, 30), columns=3)
WORDS = np.array(["apple", "pear", "cello", "viola"])
FRAME = pd.DataFrame(X, columns=list("abc")).assign(
    id=[f"0{i}" for i in range(1000)],
    text=[f"={word} one\n{i}" for i, word in enumerate(WORDS[Y])],
    spare=np.where(np.arange(1000) % 9, 1e9 + (Y == 2) + X[:, 0] % 1, np.nan),
)
FRAME.loc[1, "a"], FRAME.loc[2, "b"] = np.nan, 900
FILES = {
    "in/a.parquet": slice(400),
    "in/b.parquet": slice(400, 400),
    "in/c.parquet": slice(400, None),
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("tables"))
        Path("in").mkdir()
        for name, rows in FILES.items():
            FRAME[rows].to_parquet(name, index=False)
        flags = "--id-column=id --describe=text --exclude=spare --seed=0 --backend=cpu --clusters=4"
        assert main(["in", "-o", "r.h5", *flags.split()]) == 0
        edits = "--split 0:3 --merge 1,3 --name 0=007 --name 1==1+1"
        assert main(["edit", "r.h5", "-o", "e.h5", *edits.split()]) == 0
    return folder


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, made):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ecsago_islands.results.result_rows.BLOCK_ROWS", 300)
    monkeypatch.setattr("ecsago_islands.analysis.markers.BLOCK_VALUES", 700)


@pytest.mark.parametrize("level", [None, 2, 9])
def test_every_table_agrees_with_the_rows_at_any_cut(level):
    flags = ["--clusters", str(level)] * bool(level)
    assert main(["export", "e.h5", "in", "-o", "t", "--format", "parquet", *flags]) == 0
    tables = {path.stem: pd.read_parquet(path) for path in Path("t").iterdir()}
    model, rows, clusters = ECSAGO.load("e.h5"), tables["rows"], tables["clusters"]
    labels = model.predict(FRAME, n_clusters=level)
    assert list(rows) == [
        "row",
        "id",
        "source",
        "source_row",
        "label",
        "name",
        "leaf",
        "membership",
        "outlier_score",
    ]
    assert (rows.id.tolist(), rows.label.tolist()) == (FRAME.id.tolist(), labels.tolist())
    assert rows.iloc[400, 2:4].tolist() == ["in/c.parquet", 0] and labels[1:3].tolist() == [-2, -1]
    kept = rows[labels >= 0]
    assert clusters.set_index("label")["size"].equals(kept.groupby("label").size())
    assert tables["tree"].label[kept.leaf].tolist() == kept.label.tolist()
    assert tables["tree"].words[1] and tables["tree"]["size"][0] == len(kept)
    for cluster in clusters.itertuples():
        assert cluster.exemplar_1 in set(FRAME.text[labels == cluster.label])
        assert level == 2 or cluster.words.split()[0] in WORDS[Y[labels == cluster.label]]

    counts = tables["counts"].set_index(["source", "label"])
    assert len(counts) == 3 * len(set(labels))
    assert counts.rows[counts.rows > 0].equals(rows.groupby(["source", "label"]).size())
    assert counts.share.groupby("source").sum().tolist() == pytest.approx([1, 0, 1])
    markers = tables["markers"].set_index(["label", "column"])
    groups = FRAME[[*"abc", "spare"]][labels >= 0].groupby(labels[labels >= 0])
    for name in ("mean", "median"):
        expected = groups.agg(name).stack()
        np.testing.assert_allclose(markers[name][expected.index], expected, 1e-12)


def test_names_and_texts_stay_text_and_a_left_out_column_marks_its_cluster():
    assert main(["export", "e.h5", "in", "-o", "t"]) == 0
    text = Path("t/clusters.csv").read_text()
    assert '\n0,"007",' in text and '\n1,"\'=1+1",' in text and "\"'=cello one\n" in text
    assert '\n7,"07","in/a.parquet",7,' in Path("t/rows.csv").read_text()
    spare = pd.read_csv("t/markers.csv").query("column == 'spare'").set_index("label").effect_size
    assert spare.idxmax() == 2 and spare[2] == pytest.approx(12**0.5, rel=0.2)


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("export e.h5 in/a.parquet -o out", "400 rows, and not 1,000"),
        ("export e.h5 in/c.parquet in/a.parquet -o out", "another order"),
        ("export e.h5 in -o in/out --format parquet", "outside that folder"),
        ("export e.h5 -o out.csv", "a folder of tables"),
        ("export e.h5 -o r.h5", "cannot make the folder"),
        ("sample e.h5 --rows 1000 -o out.csv", "from 1 to 999"),
        ("sample e.h5 --rows 9 -o out.txt", ".csv or .parquet"),
        ("sample e.h5 --rows 9 -o in/a.parquet --overwrite", "would replace the input"),
        ("sample e.h5 --rows 9 -o out.csv --without in/a.parquet", "column 'row'"),
    ],
)
def test_mistakes_get_one_line_and_write_nothing(line, text, capsys):
    before = set(Path().rglob("*"))
    assert main(line.split()) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert text in error and set(Path().rglob("*")) == before


@given(st.integers(1, 999), st.integers(0, 99), st.sampled_from([0, 0.5, 1]))
def test_a_sample_of_any_size_is_even_over_the_clusters(count, seed, strangest):
    result, leaves = read_summary(Path("e.h5")), read("e.h5", "leaves")
    scores, rng = read("e.h5", "outlier_scores"), np.random.default_rng(seed)
    rows = balanced_sample(result.tree, leaves, scores, count, strangest, rng)
    least = pd.Series(scores[rows]).groupby(leaves[rows]).min().reindex(leaves, fill_value=1)
    assert strangest < 1 or np.delete(scores <= least.to_numpy(), rows).all()
    labels = result.labels_of(leaves[rows])
    assert len(set(rows)) == count and labels.min() >= -int(count > result.sizes.sum())
    found = np.bincount(labels[labels >= 0], minlength=len(result.sizes))
    assert (found >= np.minimum(result.sizes, found.max() - 1)).all()


def test_a_sample_reaches_a_rare_branch_and_leaves_out_listed_rows():
    pd.DataFrame({"row": np.flatnonzero(Y == 2)[5:]}).to_csv("drop.csv", index=False)
    line = "sample e.h5 --rows 100 --without drop.csv --overwrite -o s.parquet"
    found = []
    for seed in (1, 1, 2):
        assert main([*line.split(), f"--seed={seed}"]) == 0
        found.append(pd.read_parquet("s.parquet"))
    sample = found[0]
    assert sample.equals(found[1]) and not sample.equals(found[2])
    assert sample.id.tolist() == FRAME.id[sample.row].tolist()
    assert sample.label.tolist() == read("e.h5", "labels")[sample.row].tolist()
    _, pears, cellos, violas = np.bincount(Y[sample.row])
    assert cellos <= 5 and abs(pears - violas) <= 1 < violas


def test_an_input_may_still_have_a_commands_name():
    Path("in").rename("sample")
    assert main(["sample", "--exclude=spare", "--generations=0", "-o", "r.h5", "--overwrite"]) == 0
    assert main(["sample", "r.h5", "--rows=5", "-o", "s.csv"]) == 0
    assert len(pd.read_csv("s.csv")) == 5
