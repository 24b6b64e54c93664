"""The summary, predict and report."""

import csv
import re
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from support import COMMAND, blobs, execute, read, run_script
from support.pages import Page

from benchmarks.data import planted
from ecsago_islands import ECSAGO
from ecsago_islands.analysis.scores import Agreement
from ecsago_islands.cli import main
from ecsago_islands.graph.scores import silhouette

X, Y = blobs()
HOSTILE = '<script>alert("x")</script>'
IDS = ["=1+1", "+a", "-a", "@a", "\tx", " =a", 'a,"b"\nc', "007", *map(str, range(8, len(X)))]
FRAME = pd.DataFrame({"=id": IDS, HOSTILE: X[:, 0], "b": -1e3 * X[:, 1], "class": Y})
FLAGS = ["--id-column", "=id", "--truth", "class", "--scale", "standard", "--seed", "0"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("rows.csv.gz", index=False)
    assert main(["rows.csv.gz", *FLAGS, "--backend", "cpu", "--islands", "2"]) == 0
    Path("summary").write_text(capsys.readouterr().out)
    return tmp_path


def test_the_summary_scores_the_clusters():
    lines = dict(line.split(maxsplit=1) for line in Path("summary").read_text().splitlines())
    assert (lines["clusters"], lines["ARI"], lines["NMI"]) == ("3", "1.000", "1.000")
    assert lines["noise"] == "0 of 600 rows (0.0%)"
    expected = metrics.silhouette_score(X / X.std(axis=0), Y)
    assert float(lines["silhouette"].split()[0]) == pytest.approx(expected, abs=1e-3)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(-1, 3)), min_size=1, max_size=30))
def test_the_scores_are_scikit_learns(pairs):
    truth, labels = (np.array(column) for column in zip(*pairs, strict=True))
    agreement = Agreement()
    agreement.add(truth, labels)
    agreement.add(np.array(["", "a"]), np.array([0, -2]))
    scorers = metrics.adjusted_rand_score, metrics.normalized_mutual_info_score
    assert agreement.scores() == pytest.approx([f(truth, labels) for f in scorers], abs=1e-9)
    rows, kept = X[: len(labels)], labels >= 0
    if 1 < len(set(labels[kept])) < kept.sum():
        expected = metrics.silhouette_score(rows[kept], labels[kept])
        assert silhouette(rows, labels) == pytest.approx(expected, abs=1e-6)


def test_ids_reach_the_result_and_outlast_load_and_save():
    ECSAGO.load("rows.clusters.h5").save("again.h5")
    assert [text.decode() for text in read("again.h5", "ids")] == IDS


def test_a_sharded_parquet_folder_keeps_ids_and_truth_aligned(folder):
    Path("parts").mkdir()
    for part in range(3):
        FRAME[200 * part :][:200].to_parquet(f"parts/{part}.parquet", row_group_size=70)
    flags = [*FLAGS, "--layout", "sharded", "--missing", "median", "--metric", "cosine"]
    outcome = execute([*COMMAND, "parts", *flags, "--backend", "cpu"], folder, 2)
    assert outcome.returncode == 0, outcome.stderr
    assert "reads all" not in outcome.stderr
    labels = read("parts.clusters.h5", "labels")
    assert f"{metrics.adjusted_rand_score(Y, labels):.3f}" in outcome.stdout
    assert np.array_equal(ECSAGO.load("parts.clusters.h5").predict(FRAME), labels)
    assert read("parts.clusters.h5", "ids")[-1] == b"599"


@pytest.mark.parametrize("name", ["new.tsv", "new.parquet"])
def test_predict_matches_columns_by_name_a_batch_at_a_time(monkeypatch, name):
    monkeypatch.setattr("ecsago_islands.readers.text.source.CHUNK", 3000)
    monkeypatch.setattr("ecsago_islands.readers.inputs.BATCH_VALUES", 1000)
    new = FRAME[["b", "=id", HOSTILE]].assign(other=1)
    new.loc[9, "b"] = np.nan
    new.to_parquet(name) if "parquet" in name else new.to_csv(name, sep="\t", decimal=",")
    expected = np.where(new["b"].isna(), -2, Y)
    assert main(["predict", "rows.clusters.h5", name]) == 0
    with Path("new.labels.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=id", "label", "membership", "outlier_score"]
    assert [row[0] for row in rows] == ["'" + text for text in IDS[:6]] + IDS[6:]
    assert [int(row[1]) for row in rows] == expected.tolist()

    assert main(["predict", "rows.clusters.h5", name, "-o", "labels.h5"]) == 0
    with h5py.File("labels.h5") as file:
        assert np.array_equal(file["labels"], expected)
        assert file["ids"].asstr()[()].tolist() == IDS


def test_predict_repeats_a_choice_among_unnamed_columns():
    np.savez("wide.npz", a=np.c_[X[:, 0], np.arange(len(X)), X[:, 1]], b=X.T)
    assert main(["wide.npz", "--dataset", "a", "--exclude", "1", "--seed", "0"]) == 0
    np.save("narrow.npy", X)
    for name in ("wide.npz", "narrow.npy"):
        assert main(["predict", "wide.clusters.h5", name, "-o", "out.h5", "--overwrite"]) == 0
        assert np.array_equal(read("out.h5", "labels"), Y)


def test_a_gpus_result_predicts_with_no_gpu_and_no_mpi(folder):
    with h5py.File("rows.clusters.h5", "r+") as file:
        del file.attrs["checksums"]
        file.attrs["config"] = file.attrs["config"].replace('"cpu"', '"cuda"')
    script = """
import sys
sys.modules["cupy"] = sys.modules["mpi4py"] = None
from ecsago_islands.cli import main
sys.exit(main("predict rows.clusters.h5 rows.csv.gz -o out.h5".split()))
"""
    assert run_script(script, folder).returncode == 0
    assert np.array_equal(read("out.h5", "labels"), Y)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("predict rows.clusters.h5 other.csv", "lacks column"),
        ("predict rows.clusters.h5 other.csv -o other.csv --overwrite", "replace the input"),
        ("predict rows.clusters.h5 rows.csv.gz -o other.csv", "--overwrite"),
        ("predict rows.clusters.h5 rows.csv.gz -o labels.xls", ".csv or .h5"),
        ("predict rows.csv.gz rows.clusters.h5", "not a whole result"),
        ("predict rows.clusters.h5", "INPUT"),
        ("report rows.clusters.h5 -o rows.clusters.h5 --overwrite", "replace the input"),
        ("report absent.h5", "absent.h5"),
        ("rows.csv.gz -o labels.csv", "predict"),
    ],
)
def test_mistakes_get_one_line_and_change_no_file(folder, capsys, arguments, text):
    Path("other.csv").write_text("b,c\n1,2\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(arguments.split()) == 2
    error = capsys.readouterr().err
    assert (error.count("\n"), text in error) == (1, True)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_report_stands_alone_and_shows_names_as_text():
    assert main(["report", "rows.clusters.h5"]) == 0
    page = Page("rows.clusters.html")
    assert not {"link", "img"} & set(page.tags) and HOSTILE not in page.source
    assert not {"src", "href"} & page.attributes
    assert {"0 → 1", "refine"} <= set(page.texts) and page.data["map"]["axes"] == [HOSTILE, "b"]
    assert len(page.data["map"]["x"]) == len(X)


@pytest.mark.parametrize(
    "rows",
    [[[3.0]], np.ones((20, 5)), X[:, :1], 1e100 * X, planted(400, 20, 8, 0.1, 14, 1, 0)[0]],
    ids=["one row", "equal rows", "one column", "huge", "wide"],
)
def test_any_result_makes_a_page(rows):
    ECSAGO(random_state=0, generations=0).fit(rows).save("odd.h5")
    assert main(["report", "odd.h5"]) == 0
    assert not re.search(r"\b(nan|inf)\b", Page("odd.html").markup)


def test_the_report_reads_no_labels():
    with h5py.File("rows.clusters.h5", "r+") as file:
        del file.attrs["checksums"]
        for name in ("labels", "membership", "leaves", "outlier_scores"):
            del file[name]
            file.create_dataset(name, (10**12,), "i4", chunks=True)
    assert main(["report", "rows.clusters.h5"]) == 0
    assert "1,000,000,000,000" in Page("rows.clusters.html").texts
