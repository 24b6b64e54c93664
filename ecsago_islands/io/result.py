"""Everything that a run produces, but for what it says of each row."""

from dataclasses import dataclass, replace

from numpy import ndarray

from ..config import Config
from ..linking.front.record import Front
from ..mixture.model import Model, cluster_summary
from ..preprocess.columns import Schema
from ..preprocess.preparation import Preparation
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

    @property
    def noise(self) -> int:
        return self.rows - self.skipped - int(self.sizes.sum())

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
        return replace(self, model=model, centers=centers, sizes=sizes, stability=None)
