"""Everything that a run produces, but for what it says of each row."""

from dataclasses import dataclass

from numpy import ndarray

from ..config import Config
from ..data.columns import Schema
from ..data.preparation import Preparation
from ..niches.model import Model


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

    @property
    def noise(self) -> int:
        return self.rows - self.skipped - int(self.sizes.sum())
