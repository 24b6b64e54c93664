"""Says where there is more to see, warns of a doubtful answer, and says what to try."""

import logging

import numpy as np
from numpy import ndarray

from ..config import Config
from ..graph.scores import quick_silhouette, silhouette
from .levels import Levels
from .model import TreeModel
from .start import UNSTABLE

log = logging.getLogger(__name__)

CLEARLY_POSITIVE = 0.15  # above this the quick silhouette spares us the exact one
# With fewer rows in the typical cluster, some other cluster's few rows lie nearer by chance.
MIN_JUDGED_CLUSTER = 8
STABLE_PART = 0.8
STABLE_IN_MIXTURE = 0.95  # in a few columns, all sets of anchors find the same chance clusters
LEAST_SHARE = 0.02  # of its cluster; among very many smaller parts, some are stable by chance
LEAST_ROWS = 30  # likewise
NAMED = 12  # clusters, in one line


def overall_stability(stability: ndarray, sizes: ndarray) -> float:
    return float(np.average(stability, weights=sizes))


def stable_nodes(model: TreeModel) -> ndarray:
    """Whether each counts as a stable part of its cluster. The mixture's clusters always do."""
    tree, by_graph = model.tree, model.anchors and model.anchors.judging.any()
    stable = tree.stability >= (STABLE_PART if by_graph else STABLE_IN_MIXTURE)
    stable &= (_shares(model) >= LEAST_SHARE) & (tree.size >= LEAST_ROWS)
    return stable | (np.arange(len(stable)) < 2 * len(model.forks.start) - 1)


def with_stable_parts(model: TreeModel, levels: Levels) -> ndarray:
    """The clusters in which some level has a stable part, of up to half of their rows."""
    found = stable_nodes(model) & (_shares(model) <= 0.5) & (model.tree.label >= 0)
    return np.unique(model.tree.label[np.flatnonzero(found[: 2 * levels.clusters[-1] - 1])])


def _shares(model: TreeModel) -> ndarray:
    """Each node's, of its cluster's rows."""
    tree = model.tree
    return (
        tree.weight / np.maximum(tree.by_cluster(tree.weight, len(model.homes)), 1e-300)[tree.label]
    )


def more_to_see(model: TreeModel, levels: Levels) -> dict[str, str]:
    """For the summary and the report, by heading."""
    lines, parted = {}, with_stable_parts(model, levels)
    if len(parted):
        named = ", ".join(map(str, parted[:NAMED])) + f" and {len(parted) - NAMED:,} more" * (
            len(parted) > NAMED
        )
        lines["parts"] = f"stable ones in cluster{'s' * (len(parted) > 1)} {named}"
    if levels.rival not in (0, len(model.homes)):
        lines["rival"] = f"the level of {levels.rival:,} is nearly as good as the default"
    return lines


def warn_of_rival(levels: Levels, clusters: int, config: Config) -> None:
    """Unless the user chose the level."""
    if levels.rival and config.clusters is None:
        log.warning(
            "a very different cut, of %d clusters, is nearly as good as the default, so another "
            "seed may give about that many and not %d. See it with predict or report --clusters %d",
            *(levels.rival, clusters, levels.rival),
        )


def warn_if_doubtful(
    stability: ndarray | None, sizes: ndarray, rows: ndarray, labels: ndarray, config: Config
) -> None:
    """`rows` and `labels` are a few thousand of the run's."""
    level = [] if config.clusters or config.resolution != 1 else ["another level with --clusters"]
    remedies = level + config.untried("--scale standard", "--metric cosine")
    advice = ", or ".join(remedies)
    if stability is not None and (mean := overall_stability(stability, sizes)) < UNSTABLE:
        log.warning(
            "the clusters are unstable (%.2f), so another seed would give other ones%s",
            *(mean, advice and f". Try {advice}"),
        )
    members = labels >= 0
    if len(sizes) < 2 or not members.any():
        return
    if np.median(np.bincount(labels[members])[labels[members]]) < MIN_JUDGED_CLUSTER:
        return
    if quick_silhouette(rows[members], labels[members]) < CLEARLY_POSITIVE and (
        (score := silhouette(rows, labels) or 0) < 0
    ):
        log.warning(
            "the silhouette is negative (%.3f): rows lie nearer to other clusters than to their "
            "own. That is right only if the clusters are curved%s",
            *(score, advice and f". Otherwise try {advice}"),
        )
