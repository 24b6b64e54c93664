"""What the command stores under /annotations for the page. docs/report.md describes the layout."""

import numpy as np

from ..io.result import Result
from ..io.validation import Rule, check_arrays, require
from ..mixture.model import NOISE
from ..preprocess.preparation import SKIPPED

MOST_CLUSTERS = 300  # the largest, which the page describes one by one
FLOAT32 = float(np.finfo(np.float32).max)


def check_annotations(result: Result) -> None:
    """Raises ValueError unless the page can rely on them."""
    notes, clusters = result.annotations, len(result.sizes)
    drawn, graph = notes.get("drawn", {}), result.anchors
    rules = {
        "scores": Rule("real", "scores", -1.001, 1.001),
        "sources": Rule("whole", "sources strata", 0, result.rows),
        "exemplar_ids": Rule("text", "described exemplars"),
        "exemplar_texts": Rule("text", "described exemplars"),
    }
    rules = {name: rule for name, rule in rules.items() if name in notes}
    if notes.keys() & {"drawn", "sources", "words", "genes"}:
        optional = dict.fromkeys(("classes", "ids", "texts"), Rule("text", "drawn"))
        optional["umap"] = Rule("real", "drawn plane", -FLOAT32, FLOAT32)
        rules |= {f"drawn/{name}": rule for name, rule in optional.items() if name in drawn}
        rules |= {
            "drawn/rows": Rule("whole", "drawn", 0, result.rows - 1),
            "drawn/labels": Rule("whole", "drawn", NOISE, clusters - 1),
            "drawn/weights": Rule("real", "drawn", 1e-9, result.rows),
            "drawn/prototype": Rule("whole", "drawn", 0, len(result.model.base.cluster) - 1),
            "drawn/residual": Rule("real", "drawn", 0),
        }
        if result.tree:
            rules["drawn/leaves"] = Rule("whole", "drawn", NOISE, len(result.tree.parent) - 1)
        if graph:
            rules["drawn/anchors"] = Rule("whole", "drawn votes", 0, len(graph.centers) - 1)
            rules["drawn/votes"] = Rule("real", "drawn votes", 0, 1)
    for kind in (kinds := notes.keys() & {"words", "genes"}):
        terms = np.size(notes[kind]["names"])
        rules |= {
            f"{kind}/names": Rule("text", kind),
            f"{kind}/best": Rule("whole", f"described best_{kind}", -1, terms - 1),
            f"{kind}/inside": Rule("real", f"described best_{kind}", 0, 1.001),
            f"{kind}/outside": Rule("real", f"described best_{kind}", 0, 1.001),
            f"{kind}/values": Rule("real", f"{kind}_entries", -FLOAT32, FLOAT32),
            f"{kind}/terms": Rule("whole", f"{kind}_entries", 0, terms - 1),
            f"{kind}/counts": Rule("whole", "drawn", 0, terms),
        }
    lengths = check_arrays(
        {"annotations": notes},
        {f"/annotations/{name}": rule for name, rule in rules.items()},
        scores=2,
        plane=2,
        described=min(clusters, MOST_CLUSTERS),
        sources=len(result.sources.rows) if result.sources else -1,
        exemplars=-1 if result.exemplars is None else result.exemplars.shape[1],
    )
    require(lengths.get("drawn", 1) and lengths.get("votes", 1), "/annotations/drawn is empty")
    for kind in kinds:
        whole = notes[kind]["counts"].sum() == lengths[f"{kind}_entries"]
        require(whole, f"/annotations/{kind}/counts do not add up")
    if result.sources and "sources" in notes:
        whole = np.array_equal(notes["sources"].sum(axis=1), result.sources.rows)
        fits = -SKIPPED < lengths["strata"] <= clusters - SKIPPED
        require(whole and fits, "/annotations/sources do not add up")
