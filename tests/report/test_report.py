"""What a run stores for the report, and what the page makes of it at each level."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score
from support import COMMAND, ROOT, execute, read, topics
from support.pages import Page

from ecsago_islands import ECSAGO
from ecsago_islands.analysis import tally, terms
from ecsago_islands.analysis.scores import Agreement
from ecsago_islands.cli import main
from ecsago_islands.readers.table.columns import Schema
from ecsago_islands.readers.table.record import SingleCellData, Sources, Table, held
from ecsago_islands.report import colours
from ecsago_islands.report.level import Level
from ecsago_islands.report.profiles import _meaningful, profiles
from ecsago_islands.results.result_file import read_summary
from ecsago_islands.results.storage.checksums import flattened
from ecsago_islands.tree.nodes import under

HOSTILE = '</td><script>alert("x")</script>'
WORDS = ["apple", "pear", "cello", "viola"]
RNG = np.random.default_rng(0)
# Two pairs of clusters, numbered by falling size. Rows 0 to 9 are skipped.
Y = RNG.permutation(np.repeat(range(4), [400, 300, 200, 100]))
X = RNG.normal(size=(len(Y), 3)) + np.array([[0, 0, 0], [0, 15, 0], [90, 0, 0], [90, 0, 15]])[Y]
X[:10, 0] = np.nan
KNOWN = np.where(np.isnan(X[:, 0]), -2, Y)
TEXTS = [f"the {WORDS[y]} is {('fruit', 'music')[y // 2]} {HOSTILE} {i}" for i, y in enumerate(Y)]
FILES = Sources((HOSTILE, "empty", "b.fcs"), np.array([333, 0, 667]))
FILE = np.repeat(range(3), FILES.rows)
GENES = (*(word.upper() for word in WORDS), "FRUIT", "ACTB", HOSTILE)
COUNTS = RNG.poisson(np.c_[9 * np.eye(4)[Y], 5 * (Y < 2), np.full(len(Y), 50), 0 * Y])


def cluster(patch):
    """An input with all that a report can show."""
    ids, truth, texts = (
        held(np.array(column, object))
        for column in ([f"id{i}" for i in range(len(Y))], [WORDS[y] for y in Y], TEXTS)
    )
    cells = SingleCellData(GENES, lambda rows: csr_array(COUNTS[rows]), lambda rows: X[rows, 1:])
    schema = Schema(("CD3", "CD4", HOSTILE), (0, 1, 2), 3)
    table = Table(X, "all", schema, ids, truth, sources=FILES, described=texts, cells=cells)
    patch.setattr("ecsago_islands.cli.cluster.noisy_sample", lambda config: table)
    assert main(["-o", "all.h5", "--seed", "0", "--backend", "cpu", "--overwrite"]) == 0
    assert np.array_equal(read("all.h5", "labels"), KNOWN)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("report"))
        cluster(patch)
    return folder / "all.h5"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, stored):
    monkeypatch.chdir(tmp_path)
    shutil.copy(stored, "all.h5")


def report(result, *flags):
    assert main(["report", str(result), "-o", "page.html", "--overwrite", *map(str, flags)]) == 0
    return Page("page.html")


def by_file(shown, head):
    return [int(cell[1].replace(",", "")) for cell in shown.column("Samples by clusters", head)]


def test_the_page_describes_each_cluster_and_text_stays_text():
    shown = report("all.h5")
    assert not {"link", "img"} & set(shown.tags) and HOSTILE not in shown.source
    assert "Warning" not in "".join(shown.texts)
    assert not {"src", "href"} & shown.attributes
    assert (shown.figure("ARI"), shown.figure("NMI")) == ("1.000", "1.000")
    assert "on the file's own UMAP" in shown.source
    assert shown.column("Clusters", "Commonest class") == [[word, "100%"] for word in WORDS]
    genes = shown.column("Clusters", "Marker genes")
    assert [cell[:2] for cell in genes] == [[gene, "100%·0%"] for gene in GENES[:4]]
    cells = shown.column("Clusters", "Words and exemplars")
    for word, cell, rows in zip(WORDS, cells, read("all.h5", "clusters/exemplars"), strict=True):
        assert cell[0] == word
        assert not {"the", "alert", "script"} & set(cell)
        assert cell[-10:] == [text for row in rows for text in (TEXTS[row], f"id{row}")]
    centres = [float(cell[0]) for cell in shown.column("Clusters by columns", HOSTILE)]
    assert centres == pytest.approx([0, 0, 0, 15], abs=0.4)
    for head, label in {"0": 0, "3": 3, "Skipped": -2}.items():
        assert by_file(shown, head) == np.bincount(FILE[label == KNOWN], minlength=3).tolist()


@pytest.mark.parametrize("drawn", [2000, 120])
def test_another_level_is_described_from_the_drawn_rows(monkeypatch, drawn):
    monkeypatch.setattr(tally, "DRAWN_ROWS", drawn)
    monkeypatch.setattr(tally, "LEAST_DRAWN_ROWS", 0)
    monkeypatch.setattr("ecsago_islands.backends.cpu.backend.PART_ROWS", 384)
    cluster(monkeypatch)
    assert len(read("all.h5", "annotations/drawn/rows")) == pytest.approx(min(drawn, 990), rel=0.2)
    shown = report("all.h5", "--clusters", 2)
    assert shown.figure("clusters") == "2"
    expected = adjusted_rand_score(Y[10:], Y[10:] // 2)
    assert float(shown.figure("ARI, estimated")) == pytest.approx(expected, abs=0.02)
    cells = shown.column("Clusters", "Words and exemplars")
    assert [cell[0] for cell in cells] == ["fruit", "music"]
    assert all(TEXTS[int(cell[-1][2:])] == cell[-2] and cell[0] in cell[-2] for cell in cells)
    assert shown.column("Clusters", "Marker genes")[0][0] == "FRUIT"
    assert by_file(shown, "1") == np.bincount(FILE[KNOWN >= 2], minlength=3).tolist()


def test_the_page_follows_edits_and_lists_the_strangest_rows():
    assert (
        main(["edit", "all.h5", "-o", "e.h5", "--merge=0,3", "--split=1:2", f"--name=3={HOSTILE}"])
        == 0
    )
    shown, labels, scores = report("e.h5"), read("e.h5", "labels"), read("e.h5", "outlier_scores")
    assert shown.column("Clusters", "Cluster") == [["0", HOSTILE], ["1"], ["2"], ["4"]]
    assert shown.column("Clusters", "Words and exemplars")[0][:2] == ["apple", "viola"]
    assert by_file(shown, "4") == np.bincount(FILE[labels == 4], minlength=3).tolist()
    assert shown.figure("clusters") == "4" and float(shown.figure("ARI, estimated")) < 0.9
    strangest = [cell[0] for cell in shown.column("The strangest rows", "Text")]
    assert strangest == [TEXTS[row] for row in np.argsort(-scores, kind="stable")[:50]]


def test_clusters_that_follow_the_files_get_a_warning(capsys):
    for n, shift in enumerate([0, 500]):
        np.save(f"{n}.npy", X[10 + n :: 2] + shift)
    assert main(["0.npy", "1.npy", "-o", "out.h5", "--seed=0"]) == 0
    assert "follow the input files" in report("out.h5").source
    assert "batch effect" in capsys.readouterr().err


@pytest.mark.parametrize(("level", "words"), [(4, WORDS), (2, ["fruit", "music"])])
def test_a_result_of_format_3_is_still_described(level, words):
    shown = report(ROOT / "tests/formats/result-3-described.h5", "--clusters", level)
    assert [cell[0] for cell in shown.column("Clusters", "Words and exemplars")] == words
    assert sum(by_file(shown, "0")) == {4: 80, 2: 140}[level]
    assert shown.data["command"] == ""


def test_a_count_that_is_no_level_gets_the_nearest(capsys):
    finest = read("all.h5", "front/clusters")[-1]
    assert report("all.h5", "--clusters", 9999).figure("clusters") == str(finest)
    assert f"no level of 9999 clusters, so taking the nearest: {finest}" in (
        capsys.readouterr().err
    )
    assert main(["report", str(ROOT / "tests/formats/result-1.h5"), "--clusters", "99"]) == 2


def test_sharded_ranks_store_what_serves_the_graphs_levels(backend_name):
    rows, y = topics(600, 4)
    frame = pd.DataFrame(rows).add_prefix("dim_").assign(text=[f"{WORDS[k]} x" for k in y])
    frame.to_parquet("rows.parquet", row_group_size=70)
    flags = "--describe", "text", "--layout", "sharded", "--seed", 0, "--backend", backend_name
    outcome = execute([*COMMAND, "rows.parquet", "-o", "out.h5", *flags], ".", 2)
    assert outcome.returncode == 0, outcome.stderr
    run, fitted = read_summary(Path("out.h5")), ECSAGO.load("out.h5")
    assert run.annotations["noted"]["texts"].tolist() == frame["text"].tolist()
    assert np.array_equal(run.annotations["drawn"]["leaves"], fitted.leaves_)
    assert {words[0][0] for words in Level(run, run.at_level(4)).terms("words")} == set(WORDS)
    nodes, tree = report("out.h5").data["nodes"], run.tree
    for node in (1, 2, 30, len(tree.parent) - 1):
        inside = np.flatnonzero(under(tree.parent, [node])[fitted.leaves_] == 0)
        names = [Page("page.html").data["exemplars"][at][0] for at in nodes["exemplars"][node]]
        assert {int(name.removeprefix("row ")) for name in names} <= set(inside)


def test_a_plain_run_stores_no_texts_and_names_no_unnamed_column():
    np.savez("rows.npz", vectors=np.repeat(X[10:], 10, axis=1))
    assert main(["rows.npz", "-o", "out.h5", "--seed", "0", "--clusters", "4"]) == 0
    assert read_summary(Path("out.h5")).annotations.keys() == {"drawn", "strangest"}
    shown = report("out.h5")
    assert "<h1>Clusters in rows.npz, dataset vectors</h1>" in shown.source
    assert not re.search(r"column \d", shown.source)
    assert [cell[0] for cell in shown.column("Clusters", "Nearest clusters")] == list("1032")
    exemplars = read("out.h5", "clusters/exemplars").astype(str).tolist()
    assert shown.column("Clusters", "Exemplars") == exemplars


def test_markers_are_compared_after_the_arcsinh():
    ECSAGO(random_state=0, arcsinh=5).fit(5 * np.sinh(X[10:] / 10)).save("out.h5")
    shown = report("out.h5", "--clusters", 2)
    assert "as arcsinh(value / 5)" in shown.source
    centres = [float(cell[0]) for cell in shown.column("Clusters by columns", "column 0")]
    assert centres == pytest.approx([0, 9], abs=0.1)


@pytest.mark.parametrize("components", [1, 2, 3])
def test_a_column_that_the_components_leave_out_sets_no_cluster_apart(components):
    noise = np.random.default_rng(0).normal(size=(990, 5))
    rows = pd.DataFrame(np.c_[X[10:], noise], columns=list("abcdefgh"))
    ECSAGO(random_state=0, n_components=components, n_clusters=2).fit(rows).save("out.h5")
    shown = report("out.h5")
    assert ("PC 1" in shown.data["map"]["axes"]) == (components < 3)
    apart = np.abs(profiles(Level(run := read_summary(Path("out.h5")), run)).apart)
    assert apart[:, 3:].max() < 0.2 < apart[:, 0].min()


def test_sparse_rows_of_100000_columns_are_described(monkeypatch):
    words = csr_array((np.ones(3000), (np.arange(3000) // 3, (Y[:, None] * 9 + range(3)).ravel())))
    words.resize(len(Y), 100_000)
    table = Table(words, "words", described=held(np.array(TEXTS, object)))
    monkeypatch.setattr("ecsago_islands.cli.cluster.noisy_sample", lambda config: table)
    assert main(["-o", "out.h5", "--seed", "0", "--components", "3"]) == 0
    assert [cell[0] for cell in report("out.h5").column("Clusters", "Words and exemplars")] == WORDS


def test_only_a_vectors_elements_are_passed_over():
    names = ("CD3", "CD4", "CD5", "v[0]", "v[1]", *(f"pc{i}" for i in range(50)), "age")
    kept = _meaningful(Schema(names, tuple(range(len(names))), len(names)))
    assert np.array(names)[kept].tolist() == ["CD3", "CD4", "CD5", "age"]


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/formats/result-*")), ids=lambda p: p.name)
def test_old_results_make_pages(path):
    shown = report(path, *["--clusters", 1] * bool(read_summary(path).front))
    assert len(shown.tables["Clusters"]) == 1 + int(shown.figure("clusters"))


@pytest.mark.parametrize("harm", [np.ravel, lambda a: a[1:], lambda a: np.full(a.shape, -7)])
@pytest.mark.parametrize("path", [Path("all.h5"), ROOT / "tests/formats/result-3-described.h5"])
def test_damaged_annotations_get_one_line(monkeypatch, capsys, harm, path):
    run = read_summary(path)
    for name, array in flattened(run.annotations):
        *groups, last = name.split("/")[1:]
        harmed = harm(array)
        if np.array_equal(harmed, array) or (last in ("values", "umap") and (harmed == -7).all()):
            continue
        notes = {key: dict(x) if isinstance(x, dict) else x for key, x in run.annotations.items()}
        (notes[groups[0]] if groups else notes)[last] = harmed
        damaged = replace(run, annotations=notes)
        monkeypatch.setattr("ecsago_islands.cli.outputs.read_summary", lambda _, r=damaged: r)
        assert main(["report", "all.h5"]) == 2, name
        assert re.fullmatch(r".*not a whole result.*annotations.*\n", capsys.readouterr().err)


def test_annotations_that_lack_a_part_get_one_line(capsys):
    with h5py.File("all.h5", "r+") as file:
        del file.attrs["checksums"], file["annotations/drawn"]
    assert main(["report", "all.h5"]) == 2
    assert re.fullmatch(r".*it lacks /annotations/drawn/rows.*\n", capsys.readouterr().err)


def test_150_clusters_have_unlike_neighbours():
    rng = np.random.default_rng(0)
    centers, labels = rng.random((150, 2)), np.arange(3000) % 150
    found = colours.cluster_colours(centers[labels] + rng.normal(0, 0.01, (3000, 2)), labels, 150)
    chosen = np.array([colours.PALETTE.index(colour) for colour in found])
    nearest = KDTree(centers).query(centers, 4)[1][:, 1:]
    assert colours.distances()[chosen[:, None], chosen[nearest]].min() > 0.15
    assert len(set(found[:8])) == 8


def test_texts_shrink_to_keep_the_page_within_its_size(monkeypatch):
    whole = len(json.dumps(report("all.h5").data, separators=(",", ":")))
    monkeypatch.setattr("ecsago_islands.report.explorer.MOST_BYTES", most := whole * 9 // 10)
    shown = report("all.h5")
    assert len(shown.script.encode()) <= most
    assert all(text.startswith("the ") for _, text in shown.data["exemplars"])


@given(st.lists(st.integers(0, 50), min_size=1, max_size=8), st.integers(8, 200))
def test_the_draw_fills_its_budget_evenly(sizes, total):
    each = tally.even_share(np.array(sizes), total)
    assert np.minimum(sizes, each).sum() <= total
    assert each >= max(sizes) or np.minimum(sizes, each + 1).sum() > total


def test_weighted_draws_score_as_all_rows_would():
    labels, rows = np.arange(600_000) // 30, np.random.default_rng(0).choice(600_000, 20_000, False)
    agreement = Agreement()
    agreement.add((rows % 2).astype(str), labels[rows], np.full(20_000, 30.0))
    assert agreement.scores()[0] == pytest.approx(0, abs=2e-5)


def test_words_are_found_in_any_script():
    words, matrix = terms.word_matrix(
        ["Won\u2019t stop, the STOP 42 x b2b!", "", "हिन्दी café 東京都"]
    )
    assert words == ["won't", "stop", "b2b", "हिन्दी", "café", "東京", "京都"]
    assert matrix.sum(axis=1).tolist() == [3, 0, 4]


@given(st.integers(0, 999))
def test_each_groups_genes_are_higher_inside_it(seed):
    rng, groups = np.random.default_rng(seed), np.array([[1, 0, 0], [0, 1, 1], [1, 1, 1]])
    values, parts = rng.poisson(0.7, (30, 12)), rng.integers(-1, 3, 30)
    found = terms.rank("genes", csr_array(values), parts, np.ones(30), csr_array(groups))
    assert (found.best[2] < 0).all() and found.best.max() >= 0
    for k, i in zip(*np.nonzero(found.best >= 0), strict=True):
        gene, member = values[parts >= 0, found.best[k, i]], groups[k, parts[parts >= 0]] > 0
        inside, outside = gene[member], gene[~member]
        assert inside.mean() > outside.mean()
        shares = found.inside[k, i], found.outside[k, i]
        assert shares == pytest.approx([np.mean(inside > 0), np.mean(outside > 0)], abs=1e-6)
