"""What holds for /annotations. docs/result-file.md describes the layout."""

import numpy as np

from ..mixture.model import NOISE
from .old_formats.checks import check_old_annotations, old_annotation_rules
from .record import MOST_CLUSTERS, Result
from .storage.validation import FLOAT32, Rule, check_arrays, require


def check_annotations(result: Result) -> None:
    """Raises ValueError unless the page and the tables can rely on them."""
    notes = result.annotations
    rules = _rules(result) if result.tree else old_annotation_rules(result)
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
        check_old_annotations(result, lengths)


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
