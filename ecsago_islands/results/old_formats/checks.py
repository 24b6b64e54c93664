"""What holds for the levels and the annotations of result formats 1 to 3."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...mixture.model import NOISE
from ...preprocess.cleaning import SKIPPED
from ..record import Result
from ..storage.validation import FLOAT32, Rule, is_numbered, require
from ..tree_checks import check_sets

_OLD_FRONT = {
    "/front/groups": Rule("whole", "levels components", -1),
    "/front/rows": Rule("real", "components", 0),
}
_OLD_ANCHORS = {
    "/front/anchors/centers": Rule("real", "anchors columns"),
    "/front/anchors/starts": Rule("whole", "ends", 0),
    "/front/anchors/sigma2": Rule("real", "anchors", 0),
    "/front/anchors/rows": Rule("real", "anchors", 0),
    "/front/anchors/groups": Rule("whole", "levels anchors", -1),
    "/front/anchors/depth": Rule("real", "levels anchors"),
}


def old_level_rules(front: Mapping[str, Any]) -> dict[str, Rule]:
    return _OLD_FRONT | (_OLD_ANCHORS if "anchors" in front else {})


def check_old_levels(front: Mapping[str, Any]) -> None:
    anchors, counts = front.get("anchors"), front["clusters"]
    require(len(counts) and (np.diff(counts) > 0).all(), "its levels do not rise")
    for level, count in enumerate(counts):
        groups = front["groups"][level]
        if anchors and groups[0] < 0:
            groups = anchors["groups"][level]
        whole = is_numbered(groups) and groups.max() + 1 == count
        require(whole, f"its level of {count} clusters has another number of them")
    if anchors:
        check_sets(anchors)


def old_annotation_rules(result: Result) -> dict[str, Rule]:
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


def check_old_annotations(result: Result, lengths: dict[str, int]) -> None:
    notes = result.annotations
    require(lengths.get("drawn", 1), "/annotations/drawn is empty")
    for kind in notes.keys() & {"words", "genes"}:
        whole = notes[kind]["counts"].sum() == lengths[f"{kind}_entries"]
        require(whole, f"/annotations/{kind}/counts do not add up")
    if result.sources and "sources" in notes:
        whole = np.array_equal(notes["sources"].sum(axis=1), result.sources.rows)
        fits = -SKIPPED < lengths["strata"] <= len(result.sizes) - SKIPPED
        require(whole and fits, "/annotations/sources do not add up")
