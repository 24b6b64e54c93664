"""The fitted model: the mixture, the anchors, and one tree over them.

A row descends to one leaf. Its label at any level is read from that, so no two can disagree.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from ..backends.groups import members_of
from ..backends.passes import Cut, Descent, Passes, Voters
from ..graph.communities import walk
from ..mixture.model import BaseModel, Labelling, NearestModel
from .nodes import layout, level_nodes, totals, under

WALK_STEPS = 3  # that membership looks ahead; with none, nearly every row would have 1


@dataclass(frozen=True)
class Tree:
    """Each array has an entry for each node, in the order of `nodes`."""

    parent: ndarray  # int32
    size: ndarray  # int64: its rows
    weight: ndarray  # float64: the same, or their sample weights; clusters are numbered by this
    stability: ndarray
    label: ndarray  # int32: the cluster that it is part of, or -1 above them

    @property
    def roots(self) -> ndarray:
        """The highest nodes that are in a cluster. Only a merged cluster has several."""
        return np.flatnonzero((self.label >= 0) & np.append(True, self.label[self.parent[1:]] < 0))

    @property
    def clusters(self) -> ndarray:
        """The node of each, in a cut with no merges."""
        return self.roots[np.argsort(self.label[self.roots])]

    def by_cluster(self, values: ndarray, count: int) -> ndarray:
        """The sum of the nodes' `values` over each cluster's roots."""
        roots = self.roots
        return np.bincount(self.label[roots], values[roots], count).astype(values.dtype)

    def cut(self, clusters: int) -> "Tree":
        """At the level of so many."""
        nodes = level_nodes(self.parent, clusters)
        return replace(
            self, label=under(self.parent, nodes[np.argsort(-self.weight[nodes], kind="stable")])
        )

    def labels_of(self, leaves: ndarray) -> ndarray:
        """Of rows with those leaves, which are -1 for noise and -2 for a skipped row."""
        return np.append(self.label, np.array([-2, -1], np.int32)).take(leaves)

    def recounted(self, leaves: ndarray) -> "Tree":
        """With the sizes of other rows, and the same numbering."""
        return replace(self, size=totals(self.parent, leaves[leaves >= 0]).astype(np.int64))


@dataclass(frozen=True)
class TreeAnchors:
    voters: Voters
    sigma2: ndarray  # the mean d² of each anchor's nearest rows
    rows: ndarray  # each anchor's part of the rows, as estimated from the graph's
    judging: ndarray  # for each of the base model's clusters, whether they say which rows are far
    ends: ndarray  # (edges, 2) int32: the graph between the clusters of the finest level, as nodes
    weights: ndarray  # (edges,) float32


@dataclass(frozen=True)
class Prototypes:
    centers: ndarray
    sigma2: ndarray
    fitness: ndarray
    rows: ndarray
    cluster: ndarray


@dataclass(frozen=True)
class Forks:
    """The dendrogram that rows descend. The base model's clusters are its regions."""

    parent: ndarray
    start: ndarray  # the node of each region

    def descent(self, base: BaseModel, voters: Voters | None, judging: ndarray) -> Descent:
        far2 = base.far2 * ~judging[base.cluster]
        nodes, start = vars(layout(self.parent)), self.start[base.cluster]
        return Descent(base.components, base.labels_noise, far2, start, **nodes, voters=voters)


@dataclass(frozen=True)
class Edits:
    """What a cut that is not the run's own needs beside `Tree.label`."""

    level: int  # the run's own, at which memberships are still measured
    home: ndarray  # int32: for each number, itself, or the cluster that it was merged into


@dataclass(frozen=True)
class TreeModel:
    """At the cut of `tree.label`. A region that this leaves whole has the base model's prototypes
    and memberships. One that it splits has its anchors'.
    """

    base: BaseModel
    owned: ndarray  # the rows of each of the base model's prototypes
    forks: Forks
    anchors: TreeAnchors | None
    leaf: ndarray  # of each of the forks' tips, as a node of the tree
    tree: Tree
    edits: Edits | None = None

    @cached_property
    def homes(self) -> ndarray:
        return self.edits.home if self.edits else np.arange(len(self.tree.roots), dtype=np.int32)

    @property
    def fitted_level(self) -> int:
        return self.edits.level if self.edits else len(self.homes)

    @property
    def centers(self) -> ndarray:
        return self.prototypes.centers

    @property
    def sigma2(self) -> ndarray:
        return self.prototypes.sigma2

    @property
    def fitness(self) -> ndarray:
        return self.prototypes.fitness

    @property
    def cluster(self) -> ndarray:
        return self.prototypes.cluster

    def at_level(self, clusters: int) -> "TreeModel":
        return replace(self, tree=self.tree.cut(clusters), edits=None)

    def label(self, rows: Passes) -> Labelling:
        if self.edits:
            found = self._unedited.label(rows)
            assert found.leaves is not None
            return replace(found, labels=self.tree.labels_of(found.leaves))
        found = Labelling(*rows.place(self.descent, self._cut))
        if isinstance(self.base, NearestModel):
            return replace(found, membership=self.base.label(rows).membership)
        return found

    @cached_property
    def _unedited(self) -> "TreeModel":
        return self.at_level(self.fitted_level)

    @cached_property
    def descent(self) -> Descent:
        if not (anchors := self.anchors):
            return self.forks.descent(self.base, None, np.zeros(len(self.forks.start), bool))
        return self.forks.descent(self.base, anchors.voters, anchors.judging)

    @cached_property
    def prototypes(self) -> Prototypes:
        base, whole = self.base, self._whole[self.base.cluster]
        label = self._tip_label[self.descent.first_tip[self.descent.start]]
        parts = [[a[whole] for a in (base.centers, base.sigma2, base.fitness, self.owned, label)]]
        if anchors := self.anchors:
            tip = anchors.voters.tip
            fitness = anchors.rows / np.where(anchors.sigma2 > 0, anchors.sigma2, np.inf)
            arrays = anchors.voters.anchors.centers, anchors.sigma2, fitness, anchors.rows
            split = ~self._whole[self._tip_region[tip]]
            chosen = slice(None) if split.all() else split  # which spares a large copy
            parts.append([array[chosen] for array in (*arrays, self._tip_label[tip])])
        return Prototypes(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def _tip_label(self) -> ndarray:
        return self.tree.label[self.leaf]

    @cached_property
    def _tip_region(self) -> ndarray:
        first = self.descent.first_tip[self.forks.start]
        order = np.argsort(first)
        return np.repeat(order, np.diff(first[order], append=len(self.leaf)))

    @cached_property
    def _whole(self) -> ndarray:
        """Whether each region lies in one cluster."""
        own = self._tip_label[self.descent.first_tip[self.forks.start]]
        differing = self._tip_label != own[self._tip_region]
        return np.bincount(self._tip_region, differing) == 0

    @cached_property
    def _cut(self) -> Cut:
        label, region = self._tip_label, self.base.cluster
        own = label[self.descent.first_tip[self.descent.start]]
        family = np.where(self._whole[region], own, label.max() + 1 + region).astype(np.int32)
        depth = np.where(self._whole[self._tip_region], -1, self._depths()[self.leaf])
        return Cut(family, label, self.leaf, depth.astype(np.float32))

    def _depths(self) -> ndarray:
        """For each node, the chance that a short random walk from it stays in its cluster."""
        tree, count = self.tree, len(self.tree.parent)
        if not (anchors := self.anchors):
            return np.ones(count)
        order, starts = members_of(anchors.ends[:, 0], count)
        lists = anchors.weights.take(order), anchors.ends[:, 1].take(order), starts
        graph, finest = csr_array(lists, (count, count)), np.flatnonzero(np.diff(starts))
        staying = np.append(walk(graph, tree.label, WALK_STEPS)[0][finest], 1)
        return staying[under(tree.parent, finest)]
