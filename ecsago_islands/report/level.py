"""What the page knows of the level that it shows. At another than the run's own, all but the sizes
is estimated from the stored samples.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from ..backends.device import Backend, Device
from ..backends.factory import open_backend
from ..io.result import Result
from ..mixture.exemplars import EXEMPLARS, Candidates, exemplar_table
from ..preprocess.preparation import SKIPPED
from . import places, terms
from .annotations import MOST_CLUSTERS
from .scores import Agreement


@dataclass(frozen=True)
class Typical:
    """Each array is clusters by exemplars."""

    rows: ndarray  # their numbers, or -1
    ids: ndarray | None
    texts: ndarray | None


@dataclass(frozen=True)
class Level:
    run: Result
    result: Result  # at this level, with the sample's labels

    @property
    def own(self) -> bool:
        return self.result is self.run

    @property
    def count(self) -> int:
        return len(self.result.sizes)

    @property
    def shown(self) -> int:
        return min(self.count, MOST_CLUSTERS)

    @property
    def drawn(self) -> places.Places:
        return self.run.annotations.get("drawn", {})

    @cached_property
    def labels(self) -> ndarray:
        """Of the drawn rows."""
        return self.drawn["labels"] if self.own else places.labels_at(self.result.model, self.drawn)

    @cached_property
    def sizes(self) -> ndarray:
        """With no tree they are estimates, and if most rows were drawn, those give the best."""
        few = not self.drawn or 2 * len(self.labels) < self.run.rows - self.run.skipped
        if self.own or self.run.tree or few:
            return self.result.sizes
        sizes = np.bincount(self.labels + 1, self.drawn["weights"], self.count + 1)
        return np.rint(sizes[1:]).astype(np.int64)

    @cached_property
    def scores(self) -> tuple[float, float] | None:
        """The ARI and the NMI."""
        if self.own:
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
        notes, drawn = self.run.annotations, self.drawn
        if self.own and self.run.exemplars is not None:
            return Typical(self.run.exemplars, *map(notes.get, ("exemplar_ids", "exemplar_texts")))
        if not drawn:
            return None
        members = np.flatnonzero(self.labels >= 0)
        misfit = places.misfit(self.result, drawn, self.labels)[members]
        best = np.full((self.count, EXEMPLARS), -1)
        if len(members):
            best = exemplar_table([Candidates(members, self.labels[members], misfit)], self.count)
        ids, texts = (drawn[name][best] if name in drawn else None for name in ("ids", "texts"))
        return Typical(np.where(best < 0, -1, drawn["rows"][best]), ids, texts)

    def terms(self, kind: str) -> list[list[tuple[str, float, float]]]:
        """Each shown cluster's words or genes, with their shares inside and outside it."""
        if not (group := self.run.annotations.get(kind)):
            return []
        ranking = terms.Ranking(group["best"], group["inside"], group["outside"])
        if not self.own:
            matrix, weights = terms.unpacked(group), self.drawn["weights"]
            ranking = terms.rank(kind, matrix, self.labels, weights, self.count)
        return [
            [(group["names"][term], p, q) for term, p, q in zip(*row, strict=True) if term >= 0]
            for row in zip(*vars(ranking).values(), strict=True)
        ]

    def by_source(self) -> ndarray:
        """Sources by skipped rows, noise and clusters. The last column takes any further ones.

        At another level, a source's rows in each of the run's clusters are divided as its drawn
        rows there are, or as that cluster's are if it has none.
        """
        assert self.run.sources
        counts = self.run.annotations["sources"]
        if self.own:
            return counts
        drawn, strata = self.drawn, counts.shape[1]
        width = min(self.count, MOST_CLUSTERS + 1) - SKIPPED
        source = np.searchsorted(np.cumsum(self.run.sources.rows), drawn["rows"], "right")
        old = np.minimum(drawn["labels"] - SKIPPED, strata - 1)
        new = np.minimum(self.labels - SKIPPED, width - 1)
        seen, usual = np.zeros(counts.shape), np.zeros((strata, width))
        np.add.at(seen, (source, old), drawn["weights"])
        np.add.at(usual, (old, new), drawn["weights"])
        usual[:-SKIPPED, :-SKIPPED] = np.eye(-SKIPPED)
        usual[~usual.any(axis=1), -1] = 1
        found = (counts * (seen == 0)) @ (usual / usual.sum(axis=1, keepdims=True))
        np.add.at(found, (source, new), drawn["weights"] * counts[source, old] / seen[source, old])
        return np.rint(found).astype(np.int64)


def choose_level(run: Result, clusters: int | None) -> Level:
    """That with so many clusters, or the nearest. By default, the run's own."""
    if clusters in (None, len(run.sizes)):
        return Level(run, run)
    assert clusters is not None
    if len((level := run.at_level(clusters)).sizes) == len(run.sizes):
        return Level(run, run)
    labels = level.model.label(on_cpu(run.sample_rows)).labels
    return Level(run, replace(level, sample_labels=labels))


def on_cpu(rows: ndarray) -> Backend:
    return open_backend(np.array(rows, np.float32, order="C"), Device("cpu"))
