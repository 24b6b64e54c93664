"""What the page knows of the cut that it shows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from ..analysis.notes import Terms, cluster_terms, noted_texts
from ..analysis.scores import Agreement
from ..results.record import MOST_CLUSTERS, Result


@dataclass(frozen=True)
class Typical:
    """Each array is clusters by exemplars."""

    rows: ndarray  # their numbers, or -1
    ids: ndarray | None
    texts: ndarray | None


@dataclass(frozen=True)
class Level:
    """Of a result with a tree. `OldLevel` estimates what earlier formats lack."""

    run: Result
    result: Result  # at this cut, with the sample's labels
    count_rows: Callable[[], ndarray] | None = None  # by source, as `by_source` has them

    @property
    def own(self) -> bool:
        """Whether it is the cut in the file."""
        return self.result is self.run

    @property
    def exact(self) -> bool:
        """Whether its sizes and its counts by file are."""
        return True

    @property
    def scored(self) -> bool:
        """Whether it is the cut that the run scored against the known classes."""
        return self.own and not self.run.tree_model("this").edits

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.sizes))

    @cached_property
    def shown(self) -> ndarray:
        """The numbers of the largest clusters, ascending."""
        return np.sort(np.argsort(-self.sizes, kind="stable")[: min(self.count, MOST_CLUSTERS)])

    @property
    def drawn(self) -> dict[str, ndarray]:
        return self.run.annotations.get("drawn", {})

    @cached_property
    def labels(self) -> ndarray:
        """Of the drawn rows."""
        return self.result.labels_of(self.drawn["leaves"])

    @cached_property
    def sizes(self) -> ndarray:
        return self.result.sizes

    @cached_property
    def scores(self) -> Any:
        """The ARI and the NMI, or None."""
        if self.scored:
            return self.run.annotations.get("scores")
        return self._agreement.scores() if self._agreement.pairs else None

    @cached_property
    def classes(self) -> dict[int, tuple[str, float]]:
        """Each cluster's commonest known class, and its share of the rows that have one."""
        pairs, totals = self._agreement.pairs.most_common()[::-1], Counter[int]()
        for (_, cluster), rows in pairs:
            totals[cluster] += rows
        return {cluster: (name, rows / totals[cluster]) for (name, cluster), rows in pairs}

    @cached_property
    def _agreement(self) -> Agreement:
        agreement = Agreement()
        if "classes" in self.drawn:
            agreement.add(self.drawn["classes"], self.labels, self.drawn["weights"])
        return agreement

    @cached_property
    def typical(self) -> Typical | None:
        if (rows := self.result.exemplars) is None:
            return None
        return Typical(rows, *(noted_texts(self.run, name, rows) for name in ("ids", "texts")))

    def terms(self, kind: str) -> list[Terms]:
        """Each cluster's words or genes, or none if the run had none."""
        return cluster_terms(self.result, kind) if kind in self.run.annotations else []

    @cached_property
    def by_source(self) -> ndarray | None:
        """Sources by skipped rows, noise and clusters. A last column may take any further ones."""
        return self.count_rows() if self.run.sources and self.count_rows else None
