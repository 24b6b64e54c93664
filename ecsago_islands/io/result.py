"""Everything that a run produces, but for what it says of each row."""

from dataclasses import dataclass, field, replace
from typing import Any

from numpy import ndarray

from ..backends.passes import Anchors
from ..config import Config
from ..mixture.model import Model, cluster_centers, cluster_sizes
from ..preprocess.columns import Request, Schema
from ..preprocess.preparation import Preparation
from ..preprocess.table import Sources
from ..tree.levels import Levels
from ..tree.model import Tree, TreeModel
from ..utils.errors import InputError
from .old_levels import OldLevels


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
            return cluster_centers(model, model.prototypes.rows)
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
        clusters, stability = self.front.find(clusters), None
        model: Model
        if isinstance(self.model, TreeModel):
            model = cut = self.model.at_level(clusters)
            owned, sizes = cut.prototypes.rows, cut.tree.size[cut.tree.clusters]
            if self.stability is not None:
                stability = cut.tree.stability[cut.tree.clusters]
        else:
            assert isinstance(self.front, OldLevels)
            model, owned = self.front.level(self.model.base, clusters)
            sizes = cluster_sizes(model, owned)
        centers = self.preparation.restore(cluster_centers(model, owned))
        level = replace(self, model=model, centers=centers, sizes=sizes)
        return replace(level, stability=stability, exemplars=None)
