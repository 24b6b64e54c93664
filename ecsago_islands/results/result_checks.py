"""What holds in every sound result file. Kernels index with its values, and check no bounds."""

import numpy as np
from numpy import inf

from ..mixture.model import NOISE
from ..preprocess.cleaning import SKIPPED
from ..tree.model import TreeModel
from .old_formats.checks import check_old_levels, old_level_rules
from .record import Result
from .storage.checksums import flattened
from .storage.stored_file import Stored
from .storage.validation import TINIEST, Rule, check_arrays, is_numbered, require
from .tree_checks import check_tree, tree_rules

_ALWAYS = {
    "/preparation/shift": Rule("real", "columns"),
    "/preparation/scale": Rule("real", "columns", TINIEST),
    "/preparation/unit": Rule("real", "", TINIEST),
    "/preparation/medians": Rule("real", "inputs?"),
    "/preparation/origin": Rule("real", "columns?"),
    "/preparation/spread": Rule("real", "columns?", TINIEST),
    "/preparation/columns": Rule("text", "inputs?"),
    "/preparation/positions": Rule("whole", "inputs", 0),
    "/preparation/width": Rule("whole", "", 1),
    "/preparation/model/centers": Rule("real", "components columns"),
    "/preparation/model/sigma2": Rule("real", "components", TINIEST),
    "/preparation/model/fitness": Rule("real", "components", 0),
    "/preparation/model/cluster": Rule("whole", "components", 0),
    "/preparation/model/offset": Rule("real", "components"),
    "/preparation/model/rate": Rule("real", "components", 0),
    "/preparation/model/background": Rule("real", high=inf),
    "/preparation/model/labels_noise": Rule("flag"),
    "/clusters/centers": Rule("real", "clusters inputs"),
    "/clusters/sizes": Rule("whole", "clusters", 0),
    "/prototypes/centers": Rule("real", "prototypes columns"),
    "/prototypes/cluster": Rule("whole", "prototypes", 0),
    "/sample/rows": Rule("real", "sample columns"),
    "/sample/labels": Rule("whole", "sample", NOISE),
    "/history/best_fitness": Rule("real", "islands generations", 0, inf),
    "/history/mean_fitness": Rule("real", "islands generations", 0, inf),
    "/history/rates": Rule("real", "islands generations operators", 0, 1.001),
    "/history/operators": Rule("text", "operators"),
    **{
        f"/migrations/{name}": Rule("whole", "deliveries", 0)
        for name in ("generation", "source", "target", "sent", "accepted")
    },
}
_IF_PRESENT = {
    "/clusters/stability": Rule("real", "clusters", 0, 1.001),
    "/clusters/exemplars": Rule("whole", "clusters exemplars", -1),
    "/clusters/names": Rule("text", "clusters"),
    "/sources/names": Rule("text", "sources"),
    "/sources/rows": Rule("whole", "sources", 0),
    "/input/paths": Rule("text", "paths"),
    "/input/axes": Rule("whole", "marks", 0),
    "/preparation/codes": Rule("real", "codes"),
    "/preparation/limits": Rule("real", "inputs?", TINIEST, inf),
    "/preparation/constant": Rule("whole", "constant", 0),
    "/preparation/cofactor": Rule("real", "", 0),
}
_PRINCIPAL = {
    "/preparation/principal/mean": Rule("real", "inputs"),
    "/preparation/principal/spread": Rule("real", "inputs", TINIEST),
    "/preparation/principal/axes": Rule("real", "inputs columns", -1.001, 1.001),
    "/preparation/principal/explained": Rule("real", "columns", 0, 1.001),
}
_FRONT = {
    "/front/clusters": Rule("whole", "levels", 1),
    "/front/misfit": Rule("real", "levels"),
    "/front/distinct": Rule("flag", "levels"),
}


def has_tree(stored: Stored) -> bool:
    return bool(stored.attributes["format_version"] >= 4)


def check_stored(stored: Stored) -> None:
    """The arrays, before any model is built of them."""
    contents, rows = stored.contents, stored.shapes["labels"]
    front, preparation = contents.get("front", {}), contents["preparation"]
    rules = _ALWAYS | {n: _IF_PRESENT[n] for n, _ in flattened(contents) if n in _IF_PRESENT}
    if has_tree(stored):
        rules |= _FRONT | tree_rules(contents)
    elif front:
        rules |= _FRONT | old_level_rules(front)
    if np.ndim(preparation.get("cofactor")):
        rules["/preparation/cofactor"] = Rule("real", "inputs", 0)
    rules |= _PRINCIPAL if "principal" in preparation else {}
    timed = {f"/rank_timings/{stage}": Rule("real", "ranks parts") for stage in contents["timings"]}
    lengths = check_arrays(
        contents, rules | timed, ranks=len(stored.attributes["devices"]), parts=3
    )
    for axis in ("columns", "components", "clusters", "sample", "generations", "ranks"):
        require(lengths[axis], f"it has no {axis}")
    alike = "principal" in preparation or lengths["inputs"] == lengths["columns"]
    require(alike, "its columns do not tally")
    others = ["membership", *["leaves", "outlier_scores"] * has_tree(stored)]
    require(
        len(rows) == 1 and all(stored.shapes[name] == rows for name in others),
        "its labels are misshapen",
    )
    skipped, sizes = stored.attributes["skipped"], contents["clusters"]["sizes"]
    require(0 <= skipped < rows[0] and sizes.max() <= rows[0], "it counts more rows than it has")
    require(contents["sample"]["labels"].max() < len(sizes), "/sample/labels name no cluster")

    positions = preparation["positions"]
    distinct = len(set(positions.tolist())) == len(positions)
    require(distinct and positions.max() < preparation["width"], "its columns' places clash")
    constant = preparation.get("constant", [])
    require(np.less(constant, lengths["columns"]).all(), "/preparation/constant names no column")
    require(len(preparation["origin"]) == len(preparation["spread"]), "it lacks a spread")
    model = preparation["model"]
    require(model["rate"].all() or not model["rate"].any(), "some of its components have no rate")
    require(is_numbered(model["cluster"]), "its components' clusters have gaps")
    if has_tree(stored):
        check_tree(contents)
    elif front:
        check_old_levels(front)


def check_result(result: Result, stored: Stored) -> None:
    """The file holds the prototypes twice, so even without checksums one copy checks the other."""
    model, shown = result.model, stored.contents["prototypes"]
    same = np.array_equal(model.cluster, shown["cluster"])
    count = len(model.homes) if isinstance(model, TreeModel) else model.cluster.max() + 1
    require(same and count == len(result.sizes), "its clusters do not tally")
    if "checksums" not in stored.attributes:
        with np.errstate(all="ignore"):
            centers = result.prototype_centers
            slack = 1e-6 * np.abs(shown["centers"]).max(axis=0)
            require((abs(centers - shown["centers"]) <= slack).all(), "its prototypes disagree")


def check_rows(stored: Stored, result: Result) -> None:
    rules = {"/labels": Rule("whole", "rows", SKIPPED, len(result.sizes) - 1)}
    if result.tree:
        rules["/leaves"] = Rule("whole", "rows", SKIPPED, len(result.tree.parent) - 1)
        rules["/outlier_scores"] = Rule("real", "rows", 0, 1)
    ids = {"/ids": Rule("text", "rows")} if "ids" in stored.contents else {}
    check_arrays(stored.contents, rules | ids)
