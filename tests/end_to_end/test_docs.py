"""The manual's examples run and print what it shows, and its links lead somewhere."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, blobs, read
from support.examples import agrees, blocks, follow

from ecsago_islands.cli import main
from ecsago_islands.cli.commands import COMMANDS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
HOST_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("shown", "right"),
    [
        ("...\nsizes 1,025  972\nARI 0.717\ntime ...\n", True),
        ("...\nread\n...\nARI 0.71\n...\n", True),
        ("...\nsizes 1,025  973\n...\n", False),
        ("...\nsizes 1,025  97\n...\n", False),
        ("...\nARI 0.767\n...\n", False),
        ("...\nsizes ...\ntime ...\n", False),
    ],
)
def test_a_wrong_figure_fails(shown, right):
    assert agrees(shown, "read\nsizes 1,025  972\nARI 0.717\ntime 0.65 s\n") == right


def test_the_worked_example(capsys):
    assert follow("docs/example.md", {}, capsys)["model"].n_clusters_ == 3


def test_the_trees_example(capsys):
    names = follow("docs/using-a-result.md", {}, capsys)
    assert names["model"].n_clusters_ == 12
    assert np.sort(names["groups"].reshape(3, -1), axis=0).T.tolist() == [[0, 1, 2]] * 1000


@pytest.mark.skipif(HOST_MEMORY < 12e9, reason="the plan would not fit this host")
def test_the_dry_run(capsys, monkeypatch):
    roomy = shutil.disk_usage(".")._replace(free=10**12)  # for the result, which is not written
    monkeypatch.setattr(shutil, "disk_usage", lambda path: roomy)
    np.lib.format.open_memmap("rows.npy", "w+", np.float32, (10**9, 32))  # a sparse file
    try:
        follow("docs/large-data.md", {}, capsys)
    finally:
        Path("rows.npy").unlink()


def test_the_embeddings_example(capsys):
    names = follow("docs/embeddings.md", {}, capsys)
    subset, topics = names["subset"], np.array(["billing", "login", "delivery"])
    assert subset.ticket.max() < 900 and subset.topic.value_counts().tolist() == [50] * 3
    assert subset.topic.tolist() == topics[names["topic"][subset.ticket]].tolist()
    assert "courier" in Path("tickets.clusters.html").read_text()


def test_the_cytometry_example(capsys):
    abundance = follow("docs/cytometry.md", {}, capsys)["abundance"]
    expected = [[0.6, 0.3, 0.1], [0.3, 0.3, 0.4]]
    np.testing.assert_allclose(abundance[["T", "B", "NK"]], expected, atol=0.04)
    assert read("samples.clusters.h5", "clusters/sizes") == pytest.approx([900, 600, 500], abs=60)
    page = Path("samples.clusters.html").read_text()
    assert "treated" in page and "NK1.1" in page


def test_the_readmes_examples():
    X, y = blobs()
    np.savetxt("rows.csv", X, delimiter=",")
    for line in re.findall(r"python -m ecsago_islands (.*)", PAGES[0].read_text()):
        assert main(line.split()) == 0
    assert np.array_equal(read("result.h5", "labels"), y)
    assert np.array_equal(np.loadtxt("labels.csv", delimiter=",", skiprows=1)[:, 0], y)
    exec(blocks("README.md")[0][1], names := {"X": X})
    assert np.array_equal(names["model"].labels_, y)


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_the_docs_name_every_flag(capsys, command):
    with pytest.raises(SystemExit):
        main([*command, "--help"])
    flags = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    manual = "".join((ROOT / f"docs/{n}.md").read_text() for n in ("options", "using-a-result"))
    assert [flag for flag in flags - {"--help"} if flag not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
