"""What a result's annotations say of its nodes, clusters and rows, at any cut."""

from collections import defaultdict
from itertools import chain, zip_longest

import numpy as np
from numpy import ndarray

from ..results.record import Result
from ..tree.nodes import layout
from .terms import BEST

Terms = list[tuple[str, float, float]]  # each with its share of the rows inside, and outside


def node_terms(result: Result, kind: str, node: int) -> Terms:
    """Its words or genes. If it has none of its own, those of the nearest node above that has."""
    if not (group := result.annotations.get(kind)):
        return []
    parent = result.tree_model("this").tree.parent
    while node and (node >= len(group["best"]) or group["best"][node, 0] < 0):
        node = parent[node]
    ranked = zip(
        *(group[name][node].tolist() for name in ("best", "inside", "outside")), strict=True
    )
    return [(group["names"][term], p, q) for term, p, q in ranked if term >= 0]


def cluster_terms(result: Result, kind: str) -> list[Terms]:
    """Those of a merged cluster are its parts', in turn."""
    tree, parts = result.tree_model("this").tree, defaultdict(list)
    roots = tree.roots[np.argsort(-tree.size[tree.roots], kind="stable")]
    for root, label in zip(roots.tolist(), tree.label[roots].tolist(), strict=True):
        parts[label].append(node_terms(result, kind, root))
    found = []
    for label in range(len(result.sizes)):
        first: dict[str, tuple[str, float, float]] = {}
        for term in filter(None, chain(*zip_longest(*parts[label]))):
            first.setdefault(term[0], term)
        found.append(list(first.values())[:BEST])
    return found


def noted_texts(result: Result, name: str, rows: ndarray) -> ndarray | None:
    """The "ids" or "texts" of rows: empty where they were not noted, and None if none were."""
    noted = result.annotations.get("noted", {})
    if name not in noted:
        return None
    places = np.searchsorted(noted["rows"], rows).clip(max=len(noted["rows"]) - 1)
    return np.where(noted["rows"][places] == rows, noted[name][places], "")


def node_exemplars(result: Result, nodes: ndarray, count: int) -> ndarray:
    """Row numbers of shape (nodes, count), and -1 for none. A node's drawn rows are cut in `count`
    runs of like weight, from left to right in the tree, and each gives its least strange.
    """
    found, drawn = np.full((len(nodes), count), -1), result.annotations.get("drawn")
    if not drawn or not (inside := np.flatnonzero(drawn["leaves"] >= 0)).size:
        return found
    places = layout(result.tree_model("this").tree.parent)
    inside = inside[np.argsort(places.first_tip[drawn["leaves"][inside]], kind="stable")]
    tips, before = places.first_tip[drawn["leaves"][inside]], np.cumsum(drawn["weights"][inside])
    before = np.append(0, before)
    low, high = (np.searchsorted(tips, ends[nodes]) for ends in (places.first_tip, places.end_tip))
    cuts = np.searchsorted(before, np.linspace(before[low], before[high], count + 1, axis=1) - 1e-6)
    by_score = np.argsort(drawn["scores"][inside], kind="stable")
    ranks = np.append(np.argsort(by_score), 0)
    spans = np.stack([cuts[:, :-1], cuts[:, 1:]], axis=2)
    best = np.minimum.reduceat(ranks, spans.ravel())[::2].reshape(found.shape)
    return np.where(spans[..., 0] < spans[..., 1], drawn["rows"][inside[by_score[best]]], -1)
