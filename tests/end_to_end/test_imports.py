"""Imports point one way, as docs/code.md maps them."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter

from support import ROOT

PACKAGE = ROOT / "ecsago_islands"
MODULES = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}


def imports():
    """Each module's place in the package, with the full name of each thing that it imports."""
    for place, path in MODULES.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((place, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = [PACKAGE.name, *place[: -node.level]] if node.level else []
                base += node.module.split(".") if node.module else []
                yield from ((place, [*base, alias.name]) for alias in node.names)


def test_modules_import_only_from_rows_below():
    text = (ROOT / "docs/code.md").read_text().split("## Map")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)
    depth = {name: i for i, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    depth |= {"__init__": -1, "__main__": -1, "__version__": len(rows)}
    links = {(place[0], name[1]) for place, name in imports() if name[0] == PACKAGE.name}
    assert len(links) > 50
    assert [(a, b) for a, b in links if a != b and depth[a] >= depth[b]] == []


def test_no_modules_import_each_other_in_a_circle():
    graph = defaultdict(set)
    for place, (package, *name) in imports():
        if package == PACKAGE.name and name != ["__version__"]:
            homes = tuple(name), tuple(name[:-1]), (*name[:-1], "__init__")
            graph[place].add(next(home for home in homes if home in MODULES))
    assert len(list(TopologicalSorter(graph).static_order())) > 100


def test_mpi_and_cupy_each_have_one_home():
    homes = {(name[0], *place[:2]) for place, name in imports() if name[0] in ("mpi4py", "cupy")}
    assert homes == {("mpi4py", "parallel", "mpi"), ("cupy", "backends", "cuda")}


def test_no_stage_imports_the_communicator():
    users = {place[0] for place, name in imports() if name[-1] == "Communicator"}
    assert users == {"cli", "estimator", "pipeline", "analysis", "results", "readers", "parallel"}
