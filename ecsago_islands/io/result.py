"""Everything that a run produces, but for what it says of each row."""

from dataclasses import dataclass, field, replace
from typing import Any

from numpy import ndarray

from ..config import Config
from ..linking.front.record import Front
from ..mixture.model import GraphModel, Model, cluster_summary
from ..preprocess.columns import Schema
from ..preprocess.preparation import Preparation
from ..preprocess.table import Sources
from ..utils.errors import InputError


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
    model: Model
    sample_rows: ndarray  # a few thousand of the prepared rows, to show
    sample_labels: ndarray
    operators: tuple[str, ...]
    history: dict[str, ndarray]
    migrations: dict[str, ndarray]
    timings: dict[str, ndarray]  # by stage: (ranks, seconds of compute, communication, waiting)
    front: Front | None  # a result of format 1 may have none
    stability: ndarray | None = None  # of each cluster, under preset auto
    exemplars: ndarray | None = None  # (clusters, 5) row numbers; formats 1 and 2 have none
    sources: Sources | None = None
    annotations: dict[str, Any] = field(default_factory=dict)  # arrays for the report, by name

    @property
    def noise(self) -> int:
        return self.rows - self.skipped - int(self.sizes.sum())

    @property
    def prototype_centers(self) -> ndarray:
        """In the input's units, or as principal components: there may be very many columns."""
        how = self.preparation
        return (how.restore_clustered if how.principal else how.restore)(self.model.centers)

    @property
    def prepared_centers(self) -> ndarray:
        """Of the clusters, from their prototypes, in the coordinates of the model."""
        model = self.model
        rows = model.rows if isinstance(model, GraphModel) else model.fitness * model.sigma2
        if self.front and not isinstance(model, GraphModel):
            rows = self.front.rows
        return cluster_summary(model, rows)[0]

    def at_level(self, clusters: int) -> "Result":
        """For labelling at a level of the front. The sample keeps its labels."""
        if self.front is None:
            raise InputError(
                f"the result has only its {len(self.sizes)} clusters and no other levels; "
                "cluster again with --front (front=True in Python)"
            )
        model, owned = self.front.level(self.model, clusters)
        centers, sizes = cluster_summary(model, owned)
        centers = self.preparation.restore(centers)
        level = replace(self, model=model, centers=centers, sizes=sizes)
        return replace(level, stability=None, exemplars=None)
