"""The manual's examples run, and its links lead somewhere."""

import doctest
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, blobs, read

from benchmarks.data import nested
from ecsago_islands.cli import main
from ecsago_islands.cli.commands import COMMANDS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def without_figures(text):
    """They may differ on another processor."""
    return re.sub(r"\d[\d. ]*", "0", text)


def follow(page, names, capsys):
    """Run a page's Python and its commands, and compare what those print."""
    checker = doctest.OutputChecker()
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
        for line, shown in re.findall(r"^\$ (.*)\n([^$]*)", code, re.MULTILINE):
            program, *arguments = shlex.split(line)
            if program == "cat":
                printed = Path(*arguments).read_text()
            else:
                assert main(arguments) == 0
                printed = "".join(reversed(capsys.readouterr()))
            assert checker.check_output(*map(without_figures, (shown, printed)), doctest.ELLIPSIS)
    return names


def test_the_worked_example(capsys):
    assert follow("docs/example.md", {}, capsys)["model"].n_clusters_ in (3, 4)


def test_the_trees_example(capsys):
    X = nested(3, 4, 8, 3000, 0)[0]
    np.save("rows.npy", X)
    assert set(follow("docs/tree.md", {"X": X}, capsys)["groups"]) == {0, 1, 2}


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
