"""What a run stores for the report, and what the page makes of it at each level."""

import re
import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pages import Page
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score
from support import COMMAND, ROOT, execute, read, topics

from ecsago_islands import ECSAGO
from ecsago_islands.cli import main
from ecsago_islands.io.checksums import flattened
from ecsago_islands.io.result_file import read_summary
from ecsago_islands.mixture.model import Labelling, NearestModel
from ecsago_islands.preprocess.columns import Schema
from ecsago_islands.preprocess.table import Cells, Sources, Table, held
from ecsago_islands.report import colours, splits, tally, terms
from ecsago_islands.report.level import choose_level
from ecsago_islands.report.page import page
from ecsago_islands.report.profiles import _meaningful, profiles
from ecsago_islands.report.projection import Projection
from ecsago_islands.report.scatter import scatter
from ecsago_islands.report.scores import Agreement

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
    cells = Cells(GENES, lambda rows: csr_array(COUNTS[rows]), lambda rows: X[rows, 1:])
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
    assert not {"script", "link", "img"} & set(shown.tags)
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


@pytest.mark.parametrize("level", [4, 2])
def test_clusters_that_do_not_fit_the_table_of_samples_are_summed(monkeypatch, level):
    monkeypatch.setattr(tally, "SOURCE_COUNTS", 12)
    cluster(monkeypatch)
    shown, head = report("all.h5", "--clusters", level), "Others" if level == 4 else "1"
    assert by_file(shown, head) == np.bincount(FILE[KNOWN >= 2], minlength=3).tolist()


def test_a_count_that_is_no_level_gets_the_nearest(capsys):
    finest = read("all.h5", "front/clusters")[-1]
    assert report("all.h5", "--clusters", 9999).figure("clusters") == str(finest)
    assert f"no level of 9999 clusters, so taking the nearest: {finest}" in (
        capsys.readouterr().err
    )
    assert main(["report", str(ROOT / "tests/formats/result-1.h5"), "--clusters", "99"]) == 2


def test_the_splits_carry_each_clusters_rows():
    (table,) = splits.flows(read_summary(Path("all.h5")), [2, 4])
    assert table == pytest.approx(np.array([[400, 300, 0, 0], [0, 0, 200, 100]]), rel=0.05)
    ribbons = [a for _, a in report("all.h5").elements if a.get("class") == "flow"]
    assert len(ribbons) >= 4


def test_sharded_ranks_store_what_serves_the_graphs_levels(backend_name):
    rows, y = topics(600, 4)
    frame = pd.DataFrame(rows).add_prefix("dim_").assign(text=[f"{WORDS[k]} x" for k in y])
    frame.to_parquet("rows.parquet", row_group_size=70)
    flags = "--describe", "text", "--layout", "sharded", "--seed", 0, "--backend", backend_name
    outcome = execute([*COMMAND, "rows.parquet", "-o", "out.h5", *flags], ".", 2)
    assert outcome.returncode == 0, outcome.stderr
    run, fitted = read_summary(Path("out.h5")), ECSAGO.load("out.h5")
    assert run.annotations["drawn"]["texts"].tolist() == frame["text"].tolist()
    assert run.anchors
    for count in run.front.clusters[[1, -1]].tolist():
        level = choose_level(run, count)
        assert np.array_equal(level.labels, fitted.predict(frame, n_clusters=count))
        typical = level.typical.rows
        assert (level.labels[typical] == np.arange(count)[:, None])[typical >= 0].all()
    assert {words[0][0] for words in choose_level(run, 4).terms("words")} == set(WORDS)


def test_a_plain_run_stores_nothing_and_names_no_unnamed_column():
    np.savez("rows.npz", vectors=np.repeat(X[10:], 10, axis=1))
    assert main(["rows.npz", "-o", "out.h5", "--seed", "0", "--clusters", "4"]) == 0
    assert read_summary(Path("out.h5")).annotations == {}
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
    assert ("PC 1" in shown.texts) == (components < 3)
    apart = np.abs(profiles(choose_level(read_summary(Path("out.h5")), None)).apart)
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
def test_damaged_annotations_get_one_line(monkeypatch, capsys, harm):
    run = read_summary(Path("all.h5"))
    for name, array in flattened(run.annotations):
        *groups, last = name.split("/")[1:]
        harmed = harm(array)
        if np.array_equal(harmed, array) or (last in ("values", "umap") and (harmed == -7).all()):
            continue
        notes = {key: dict(x) if isinstance(x, dict) else x for key, x in run.annotations.items()}
        (notes[groups[0]] if groups else notes)[last] = harmed
        damaged = replace(run, annotations=notes)
        monkeypatch.setattr("ecsago_islands.cli.report.read_summary", lambda _, r=damaged: r)
        assert main(["report", "all.h5"]) == 2, name
        assert re.fullmatch(r".*not a whole result.*annotations.*\n", capsys.readouterr().err)


def test_annotations_that_lack_a_part_get_one_line(capsys):
    with h5py.File("all.h5", "r+") as file:
        del file.attrs["checksums"], file["annotations/drawn"]
    assert main(["report", "all.h5"]) == 2
    assert re.fullmatch(r".*it lacks /annotations/drawn/rows.*\n", capsys.readouterr().err)


def test_150_clusters_have_clear_numbers_and_unlike_neighbours():
    rng = np.random.default_rng(0)
    centers, labels = rng.random((150, 2)), np.arange(3000) % 150
    rows = centers[labels] + rng.normal(0, 0.01, (3000, 2))
    picture = scatter(Projection(rows, labels, centers, labels[:150], ("", ""), ""), 150)
    tags = re.findall(r'font-size="11" x="(\d+)" y="(\d+)">(\d+)<', picture.svg)
    assert len(tags) == picture.numbered > 140
    for (x, y, a), (other_x, other_y, b) in combinations(tags, 2):
        gap = int(other_x) - int(x)  # a bold digit is under 8 pixels wide, and 13 high
        assert abs(int(y) - int(other_y)) >= 13 or gap >= 8 * len(a) or -gap >= 8 * len(b)
    chosen = np.array([colours.PALETTE.index(colour) for colour in picture.colours])
    nearest = KDTree(centers).query(centers, 4)[1][:, 1:]
    assert colours.distances()[chosen[:, None], chosen[nearest]].min() > 0.15


def test_20000_clusters_make_a_small_page():
    run, count = read_summary(Path("all.h5")), 20_000
    centers = np.random.default_rng(0).normal(0, 2**28, (count, 3)).astype(np.float32) * [1, 1, 0]
    model = NearestModel(centers, np.ones(count), np.ones(count), np.arange(count))
    many = {"model": model, "centers": run.preparation.restore(centers), "sizes": np.full(count, 9)}
    many |= {"sample_rows": centers[::5], "sample_labels": model.cluster[::5], "rows": 9 * count}
    run = replace(run, **many, front=None, stability=None, exemplars=None, annotations={})
    text = page(choose_level(run, None))
    assert "the largest 300 of 20,000" in text
    assert len(text) < 800_000


@given(st.lists(st.integers(0, 50), min_size=1, max_size=8), st.integers(8, 200))
def test_the_draw_fills_its_budget_evenly(sizes, total):
    each = tally._even_share(np.array(sizes), total)
    assert np.minimum(sizes, each).sum() <= total
    assert each >= max(sizes) or np.minimum(sizes, each + 1).sum() > total


def test_of_20000_clusters_those_on_the_page_are_all_drawn():
    labels = np.random.default_rng(0).permutation(np.arange(600_000, dtype=np.int32) % 20_000)
    run = replace(read_summary(Path("all.h5")), rows=600_000, skipped=0, sizes=np.full(20_000, 30))
    counted = tally.Tally(Table(X, "", described=held(labels)), run)
    assert len(list(counted.watching([(0, Labelling(labels, labels))]))) == 1
    rows, drawn, weights = counted.drawn()
    assert np.array_equal(labels[rows], drawn)
    assert (len(rows), weights.sum()) == pytest.approx((20_000, 600_000), rel=0.02)
    assert np.bincount(drawn)[:300].min() == 30
    agreement = Agreement()
    agreement.add((rows % 2).astype(str), drawn, weights)
    assert agreement.scores()[0] == pytest.approx(0, abs=2e-5)


def test_words_are_found_in_any_script():
    words, matrix = terms.word_matrix(
        ["Won\u2019t stop, the STOP 42 x b2b!", "", "हिन्दी café 東京都"]
    )
    assert words == ["won't", "stop", "b2b", "हिन्दी", "café", "東京", "京都"]
    assert matrix.sum(axis=1).tolist() == [3, 0, 4]


@given(st.integers(0, 999), st.integers(0, 200))
def test_the_runs_own_genes_outlast_any_pool(seed, entries):
    rng = np.random.default_rng(seed)
    values, labels = rng.poisson(0.7, (30, 12)), rng.integers(-1, 3, 30)
    own = terms.rank("genes", csr_array(values), labels, np.ones(30), 4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(terms, "POOLED_ENTRIES", entries)
        group = terms.packed(range(12), csr_array(values), own, [])
    assert len(group["values"]) <= entries
    kept = terms.unpacked(group).toarray()
    assert np.array_equal(kept[:, kept.any(axis=0)], values[:, [*group["names"][kept.any(axis=0)]]])
    for k, i in zip(*np.nonzero(group["best"] >= 0), strict=True):
        gene = values[:, group["names"][group["best"][k, i]]]
        inside, outside = gene[labels == k], gene[(labels != k) & (labels >= 0)]
        assert inside.mean() > outside.mean()
        shares = group["inside"][k, i], group["outside"][k, i]
        assert shares == pytest.approx([np.mean(inside > 0), np.mean(outside > 0)])
