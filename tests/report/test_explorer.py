"""The report's tree and map, in a real browser."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from support import ROOT, read, topics
from support.browser import chromium

from ecsago_islands.cli import main
from ecsago_islands.tree.nodes import under

X, Y = topics(900, 5)
WORDS = ["apple", "pear", "cello", "viola", "tulip"]
HOSTILE = "<img src=x onerror=alert(1)>'"


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, browser):
    monkeypatch.chdir(tmp_path)
    texts = [f"{WORDS[y]} </script>{HOSTILE} n{i}" for i, y in enumerate(Y)]
    pd.DataFrame({"v": list(X), "text": texts}).to_parquet("t.parquet")
    assert main(["t.parquet", "--describe=text", "--seed=0", "--clusters=5", "-o", "run.h5"]) == 0
    assert main(["edit", "run.h5", "-o", "my r.h5", "--merge=3,4", f"--name=1={HOSTILE}"]) == 0
    assert main(["report", "my r.h5", "-o", "r.html"]) == 0
    browser.open("r.html")
    yield
    assert browser.errors() == [] and not browser.all("img")


def click(browser, selector, place=0):
    browser.run("arguments[0].click()", browser.all(selector)[place])


def edited(browser):
    _, *arguments = shlex.split(browser.all("#command")[0].text)
    assert main([*arguments, "--overwrite"]) == 0
    return read("my r.edited.h5", "labels")


@pytest.mark.parametrize("from_root", [False, True])
def test_the_command_makes_the_cut_that_is_open(browser, from_root):
    if from_root:
        assert main(["report", "my r.h5", "-o", "r.html", "--overwrite", "--clusters=5"]) == 0
        browser.open("r.html")
        click(browser, "#from-root")
    rng, parent, leaves = (
        np.random.default_rng(0),
        *(read("run.h5", n) for n in ("tree/parent", "leaves")),
    )
    closed = "#tree .toggle[aria-expanded=false]"
    for step in range(9):
        openable = len(browser.all(f"{closed}:enabled"))
        click(browser, f"{closed}:enabled", rng.integers(openable) if step else -1)
        if step % 4 == 0:
            items = [toggle.find_element("xpath", "../..") for toggle in browser.all(closed)]
            nodes = [int(item.get_attribute("data-node")) for item in items]
            assert adjusted_rand_score(under(parent, nodes)[leaves], edited(browser)) == 1


def test_names_and_ticks_reach_the_command_and_the_map(browser):
    assert any(label.startswith("1 <img src=x") for label in browser.labels())
    browser.all("#tree .name")[0].send_keys("it's $5")
    click(browser, "#tree [type=checkbox]", 0), click(browser, "#tree [type=checkbox]", 2)
    assert set(edited(browser)) - {-1} == {0, 1, 3}
    assert read("my r.edited.h5", "clusters/names")[0] == b"it's $5"
    browser.wait(lambda: "0 it's $5" in browser.labels())


def test_search_finds_a_topic_and_the_map_zooms(browser):
    from selenium.webdriver import ActionChains
    from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

    browser.all("#search")[0].send_keys("TULIP")
    assert browser.all("#tree .words")[0].text.startswith("tulip")
    browser.wait(lambda: all("tulip" in label for label in browser.labels()))
    click(browser, "#tree .toggle", 3)
    assert "tulip" in browser.all("#tree .found")[0].text

    def width():
        return np.ptp(browser.run("return document.getElementById('map').layout.xaxis.range"))

    whole, origin = width(), ScrollOrigin.from_element(browser.all("#map")[0])
    ActionChains(browser.driver).scroll_from_origin(origin, 0, -400).perform()
    browser.wait(lambda: width() < 0.95 * whole)
    browser.run("document.querySelector('.chart').scrollIntoView()")
    browser.wait(lambda: browser.all(".chart svg"))
    assert browser.run("return performance.getEntriesByType('resource').length") == 0


def test_an_old_result_has_a_map(browser):
    assert main(["report", str(ROOT / "tests/formats/result-3-described.h5"), "-o", "o.html"]) == 0
    browser.open(Path("o.html"))
    assert any("apple" in label for label in browser.labels()) and not browser.all("#tree")
