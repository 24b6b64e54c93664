"""Everything that a run produces, but for what it says of each row."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from ..backends.device import Device
from ..backends.factory import open_backend
from ..backends.passes import Anchors
from ..config import Config
from ..mixture.model import Model, cluster_centers, cluster_sizes
from ..preprocess.preparation import Preparation
from ..readers.table.columns import Request, Schema
from ..readers.table.record import Sources
from ..tree.levels import Levels
from ..tree.model import Tree, TreeModel
from ..utils.errors import InputError
from .old_formats.levels import OldLevels

MOST_CLUSTERS = 300  # the largest, which the page describes one by one


@dataclass(frozen=True)
class Result:
    config: Config  # with every run-time choice filled in
    source: str
    schema: Schema
    devices: tuple[str, ...]  # one per rank
    rows: int
    skipped: int
    centers: ndarray  # one per cluster, in the input's units
    sizes: ndarray
    preparation: Preparation
    model: Model  # a TreeModel from format 4 on
    sample_rows: ndarray  # a few thousand of the prepared rows, to show
    sample_labels: ndarray
    operators: tuple[str, ...]
    history: dict[str, ndarray]
    migrations: dict[str, ndarray]
    timings: dict[str, ndarray]  # by stage: (ranks, seconds of compute, communication, waiting)
    front: Levels | None  # a result of format 1 may have none
    stability: ndarray | None = None  # of each cluster, under preset auto
    exemplars: ndarray | None = None  # (clusters, 5) row numbers; formats 1 and 2 have none
    sources: Sources | None = None
    route: str | None = None  # formats 1 to 3 have none
    annotations: dict[str, Any] = field(default_factory=dict)  # arrays for the report, by name
    input_paths: tuple[str, ...] = ()  # in full, so that no later command replaces one
    axes: tuple[int, ...] = ()  # the marks of the input's `Embedding`
    names: tuple[str, ...] = ()  # of each cluster, if any has one

    def tree_model(self, purpose: str) -> TreeModel:
        if not isinstance(self.model, TreeModel):
            raise InputError(
                f"the result is from an older release and has no tree, which {purpose} needs; "
                "cluster its rows again"
            )
        return self.model

    def labels_of(self, leaves: ndarray) -> ndarray:
        return self.tree_model("this").tree.labels_of(leaves)

    @property
    def all_names(self) -> ndarray:
        """Empty for a cluster with none."""
        return np.array(self.names or [""] * len(self.sizes), object)

    @cached_property
    def sample_leaves(self) -> ndarray:
        rows = open_backend(np.array(self.sample_rows, np.float32, order="C"), Device("cpu"))
        leaves = self.tree_model("this").label(rows).leaves
        assert leaves is not None
        return leaves

    def request(self, reading: Config) -> Request:
        """How to read new rows: as the run did where that suits them, and `reading` beats that."""
        reading = replace(reading, missing=self.config.missing, compensate=self.config.compensate)
        return Request(reading, self.schema, self.config, self.axes, self.tree is None)

    @property
    def noise(self) -> int:
        return self.rows - self.skipped - int(self.sizes.sum())

    @property
    def prototype_centers(self) -> ndarray:
        """In the input's units, or as principal components: there may be very many columns."""
        how = self.preparation
        return (how.restore_clustered if how.principal else how.restore)(self.model.centers)

    @property
    def tree(self) -> Tree | None:
        return self.model.tree if isinstance(self.model, TreeModel) else None

    @property
    def anchors(self) -> Anchors | None:
        if isinstance(self.model, TreeModel):
            return self.model.anchors.voters.anchors if self.model.anchors else None
        return self.front.voters if isinstance(self.front, OldLevels) else None

    @property
    def prepared_centers(self) -> ndarray:
        """Of the clusters, from their prototypes, in the coordinates of the model."""
        model = self.model
        if isinstance(model, TreeModel):
            return cluster_centers(model, model.prototypes.rows)[model.homes]
        if isinstance(self.front, OldLevels):
            return cluster_centers(*self.front.level(model.base, len(self.sizes)))
        return cluster_centers(model, model.fitness * model.sigma2)

    def at_level(self, clusters: int) -> "Result":
        """For labelling at that level, or else the nearest. The sample keeps its labels."""
        if clusters < 1:
            raise InputError(f"a level has 1 cluster or more, not {clusters}")
        if self.front is None:
            raise InputError(
                f"the result has only its {len(self.sizes)} clusters and no other levels; "
                "cluster again to get them"
            )
        clusters = self.front.find(clusters)
        if isinstance(self.model, TreeModel):
            return self.with_cut(self.model.at_level(clusters))
        assert isinstance(self.front, OldLevels)
        model, owned = self.front.level(self.model.base, clusters)
        centers = self.preparation.restore(cluster_centers(model, owned))
        level = replace(self, model=model, centers=centers, sizes=cluster_sizes(model, owned))
        return replace(level, stability=None, exemplars=None)

    def with_cut(self, model: TreeModel) -> "Result":
        """At another cut of the same tree. A cluster that this leaves as it is keeps its name,
        centre and exemplars. The sample keeps its labels.
        """
        old, new, count = self.tree_model("this").tree, model.tree, len(model.homes)
        sizes, stability = new.by_cluster(new.size, count), None
        if self.stability is not None:
            stability = new.by_cluster(new.stability * new.size, count) / np.maximum(sizes, 1)
        before = np.full(count, -1)
        before[new.label[new.roots]] = old.label[new.roots]
        before[new.label[new.roots][old.label[new.roots] != before[new.label[new.roots]]]] = -1
        same = (before >= 0) & (self.sizes[before] == sizes)

        cut = replace(self, model=model, sizes=sizes, stability=stability)
        centers = self.preparation.restore(cut.prepared_centers)
        assert self.exemplars is not None
        return replace(
            cut,
            centers=np.where(same[:, None], self.centers[before], centers)[model.homes],
            exemplars=np.where(same[:, None], self.exemplars[before], -1),
            names=tuple(np.where(same, self.all_names[before], "")) if self.names else (),
        )
