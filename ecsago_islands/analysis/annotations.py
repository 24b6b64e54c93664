"""What holds for /annotations. docs/report.md describes the layout."""

import numpy as np

from ..mixture.model import NOISE
from ..preprocess.preparation import SKIPPED
from ..results.record import Result
from ..results.storage.validation import Rule, check_arrays, require

MOST_CLUSTERS = 300  # the largest, which the page describes one by one
FLOAT32 = float(np.finfo(np.float32).max)


def check_annotations(result: Result) -> None:
    """Raises ValueError unless the page and the tables can rely on them."""
    notes = result.annotations
    rules = _rules(result) if result.tree else _old_rules(result)
    rules |= {"scores": Rule("real", "scores", -1.001, 1.001)} if "scores" in notes else {}
    optional = dict.fromkeys(("classes", "ids", "texts"), Rule("text", "drawn"))
    optional["umap"] = Rule("real", "drawn plane", -FLOAT32, FLOAT32)
    rules |= {f"drawn/{n}": rule for n, rule in optional.items() if n in notes.get("drawn", {})}
    for kind in notes.keys() & {"words", "genes"}:
        axes = f"{'nodes' if result.tree else 'described'} best_{kind}"
        rules |= {
            f"{kind}/names": Rule("text", kind),
            f"{kind}/best": Rule("whole", axes, -1, np.size(notes[kind]["names"]) - 1),
            f"{kind}/inside": Rule("real", axes, 0, 1.001),
            f"{kind}/outside": Rule("real", axes, 0, 1.001),
        }
    lengths = check_arrays(
        {"annotations": notes},
        {f"/annotations/{name}": rule for name, rule in rules.items()},
        scores=2,
        plane=2,
        described=min(len(result.sizes), MOST_CLUSTERS),
        sources=len(result.sources.rows) if result.sources else -1,
        exemplars=-1 if result.exemplars is None else result.exemplars.shape[1],
    )
    require(lengths.get("noted", 1) and lengths.get("votes", 1), "/annotations has an empty part")
    if not result.tree:
        _check_old_sums(result, lengths)


def _rules(result: Result) -> dict[str, Rule]:
    notes, last_row = result.annotations, result.rows - 1
    last_node, rules = len(result.tree_model("this").tree.parent) - 1, {}
    for group in ("drawn", "strangest") if notes else ():
        rules[f"{group}/rows"] = Rule("whole", group, 0, last_row)
        rules[f"{group}/leaves"] = Rule("whole", group, NOISE, last_node)
        rules[f"{group}/scores"] = Rule("real", group, 0, 1)
        rules["drawn/weights"] = Rule("real", "drawn", 1e-9, result.rows)
    if "noted" in notes:
        rules |= {f"noted/{name}": Rule("text", "noted") for name in notes["noted"]}
        rules["noted/rows"] = Rule("whole", "noted", 0, last_row)
    return rules


def _old_rules(result: Result) -> dict[str, Rule]:
    """Of format 3."""
    notes, graph = result.annotations, result.anchors
    rules = {
        "sources": Rule("whole", "sources strata", 0, result.rows),
        "exemplar_ids": Rule("text", "described exemplars"),
        "exemplar_texts": Rule("text", "described exemplars"),
    }
    rules = {name: rule for name, rule in rules.items() if name in notes}
    if notes.keys() & {"drawn", "sources", "words", "genes"}:
        rules |= {
            "drawn/rows": Rule("whole", "drawn", 0, result.rows - 1),
            "drawn/labels": Rule("whole", "drawn", NOISE, len(result.sizes) - 1),
            "drawn/weights": Rule("real", "drawn", 1e-9, result.rows),
            "drawn/prototype": Rule("whole", "drawn", 0, len(result.model.base.cluster) - 1),
            "drawn/residual": Rule("real", "drawn", 0),
        }
        if graph:
            rules["drawn/anchors"] = Rule("whole", "drawn votes", 0, len(graph.centers) - 1)
            rules["drawn/votes"] = Rule("real", "drawn votes", 0, 1)
    for kind in notes.keys() & {"words", "genes"}:
        terms = np.size(notes[kind]["names"])
        rules |= {
            f"{kind}/values": Rule("real", f"{kind}_entries", -FLOAT32, FLOAT32),
            f"{kind}/terms": Rule("whole", f"{kind}_entries", 0, terms - 1),
            f"{kind}/counts": Rule("whole", "drawn", 0, terms),
        }
    return rules


def _check_old_sums(result: Result, lengths: dict[str, int]) -> None:
    notes = result.annotations
    require(lengths.get("drawn", 1), "/annotations/drawn is empty")
    for kind in notes.keys() & {"words", "genes"}:
        whole = notes[kind]["counts"].sum() == lengths[f"{kind}_entries"]
        require(whole, f"/annotations/{kind}/counts do not add up")
    if result.sources and "sources" in notes:
        whole = np.array_equal(notes["sources"].sum(axis=1), result.sources.rows)
        fits = -SKIPPED < lengths["strata"] <= len(result.sizes) - SKIPPED
        require(whole and fits, "/annotations/sources do not add up")
