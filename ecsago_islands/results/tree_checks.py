"""What holds for the tree of a sound result file. Kernels index with it, and check no bounds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import inf, ndarray

from ..backends.passes import NEAREST_ANCHORS, Routing
from ..tree.model import Tree
from ..tree.nodes import level_nodes
from .storage.validation import TINIEST, Rule, require

_TREE = {
    "/preparation/model/fence": Rule("real", "", TINIEST, inf),
    "/front/rival": Rule("whole", "", 0),
    "/tree/parent": Rule("whole", "nodes", -1),
    "/tree/size": Rule("whole", "nodes", 0),
    "/tree/weight": Rule("real", "nodes", 0),
    "/tree/stability": Rule("real", "nodes", 0, 1.001),
    "/tree/label": Rule("whole", "nodes", -1),
    "/descent/parent": Rule("whole", "forks", -1),
    "/descent/start": Rule("whole", "regions", 0),
    "/descent/leaf": Rule("whole", "tips", 0),
    "/descent/owned": Rule("real", "components", 0),
}
_EDITS = {"/edits/level": Rule("whole", "", 1), "/edits/home": Rule("whole", "clusters", 0)}
_ANCHORS = {
    "/descent/anchors/centers": Rule("real", "anchors columns"),
    "/descent/anchors/starts": Rule("whole", "ends", 0),
    "/descent/anchors/tip": Rule("whole", "anchors", 0),
    "/descent/anchors/floor2": Rule("real", "anchors", 0),
    "/descent/anchors/far2": Rule("real", "anchors", TINIEST),
    "/descent/anchors/sigma2": Rule("real", "anchors", 0),
    "/descent/anchors/rows": Rule("real", "anchors", 0),
    "/descent/anchors/judging": Rule("flag", "regions"),
    "/descent/anchors/ends": Rule("whole", "edges sides", 0),
    "/descent/anchors/weights": Rule("real", "edges", 0),
}
_ROUTING = {
    "/descent/anchors/routing/cells": Rule("real", "cells columns"),
    "/descent/anchors/routing/bias": Rule("real", "cells", 0),
    "/descent/anchors/routing/bounds": Rule("whole", "cells ends", 0),
    "/descent/anchors/routing/listed": Rule("whole", "listed", 0),
}


def tree_rules(contents: Mapping[str, Any]) -> dict[str, Rule]:
    rules = _TREE | (_EDITS if "edits" in contents else {})
    if "anchors" in (descent := contents["descent"]):
        rules |= _ANCHORS | (_ROUTING if "routing" in descent["anchors"] else {})
    return rules


def check_tree(contents: Mapping[str, Any]) -> None:
    """Once its arrays have met their rules."""
    tree, descent, front = Tree(**contents["tree"]), contents["descent"], contents["front"]
    require(_is_tree(tree.parent), "/tree/parent is no tree")
    require(_is_tree(descent["parent"]), "/descent/parent is no tree")
    levels, leaves = len(front["clusters"]), len(tree.parent) // 2 + 1
    sizes, edits = contents["clusters"]["sizes"], contents.get("edits")
    own = edits["level"] if edits else len(sizes)
    every = np.array_equal(front["clusters"], np.arange(1, levels + 1))
    require(
        every and max(own, front["rival"]) <= levels <= leaves, "its levels do not fit its tree"
    )
    cut = _is_cut(tree, edits["home"]) if edits else np.array_equal(tree.label, tree.cut(own).label)
    fits = cut and np.array_equal(tree.by_cluster(tree.size, len(sizes)), sizes)
    require(fits, "its clusters do not fit its tree")

    tips, regions = (
        len(descent["parent"]) // 2 + 1,
        contents["preparation"]["model"]["cluster"].max() + 1,
    )
    starts = regions <= tips and np.array_equal(
        np.sort(descent["start"]), level_nodes(descent["parent"], regions)
    )
    require(starts, "/descent/start is no level")
    reached = np.array_equal(np.unique(descent["leaf"]), level_nodes(tree.parent, leaves))
    require(reached and len(descent["leaf"]) == tips, "/descent/leaf does not name its leaves")
    if anchors := descent.get("anchors"):
        check_sets(anchors)
        require(anchors["tip"].max() < tips, "/descent/anchors/tip names no tip")
        ends = anchors["ends"]
        require(ends.shape[1] == 2 and (ends < len(tree.parent)).all(), "its edges name no node")
        if "routing" in anchors:
            _check_routing(Routing(**anchors["routing"]), len(anchors["centers"]))
    else:
        require(tips == regions, "it has no anchors to descend by")


def check_sets(anchors: Mapping[str, ndarray]) -> None:
    starts = anchors["starts"]
    spanning = len(starts) > 1 and (starts[0], starts[-1]) == (0, len(anchors["centers"]))
    require(spanning and np.diff(starts).min() >= NEAREST_ANCHORS, "its anchors' sets clash")


def _check_routing(routing: Routing, anchors: int) -> None:
    bounds, listed = routing.bounds, routing.listed
    whole = bounds.size and bounds.max() <= len(listed) and np.diff(bounds).min() >= NEAREST_ANCHORS
    require(whole and listed.max() < anchors, "its cells do not list its anchors")


def _is_cut(tree: Tree, home: ndarray) -> bool:
    """Whether every leaf is in a cluster that is no other's part, and every fork follows them."""
    label, forks = tree.label, tree.parent[1::2]
    agreed = np.where(label[1::2] == label[2::2], label[1::2], -1)
    used = np.unique(np.delete(label, forks))
    kept = np.array_equal(used, np.unique(home)) and used[-1] < len(home)
    return kept and np.array_equal(home[used], used) and np.array_equal(label[forks], agreed)


def _is_tree(parent: ndarray) -> bool:
    """As tree/nodes.py lays one out."""
    forked = parent[1::2]
    if len(parent) % 2 == 0 or parent[0] != -1 or not np.array_equal(forked, parent[2::2]):
        return False
    earlier = (forked >= 0) & (forked < np.arange(1, len(parent), 2))
    return bool(earlier.all()) and len(np.unique(forked)) == len(forked)
