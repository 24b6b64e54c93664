"""A level of a result from before the tree. At another than the run's own, all is estimated from
the stored samples.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array, identity

from ..analysis import terms
from ..analysis.notes import Terms
from ..backends.device import Device
from ..backends.factory import open_backend
from ..mixture.model import NOISE
from ..preprocess.cleaning import SKIPPED
from ..results.old_formats.levels import GraphModel
from ..results.record import MOST_CLUSTERS, Result
from ..tree.exemplars import EXEMPLARS, Candidates, exemplar_table
from ..utils.geometry import squared_norms
from .level import Level, Typical

AT_ONCE = 1 << 21  # values


def old_level(run: Result, clusters: int | None) -> Level:
    """That with so many clusters, or the nearest. By default, the run's own."""
    level = run if clusters is None or clusters == len(run.sizes) else run.at_level(clusters)
    if len(level.sizes) == len(run.sizes):
        return OldLevel(run, run)
    rows = open_backend(np.array(run.sample_rows, np.float32, order="C"), Device("cpu"))
    return OldLevel(run, replace(level, sample_labels=level.model.label(rows).labels))


class OldLevel(Level):
    @property
    def exact(self) -> bool:
        return self.own

    @property
    def scored(self) -> bool:
        return self.own

    @property
    def count(self) -> int:
        return len(self.result.sizes)

    @cached_property
    def shown(self) -> ndarray:
        return np.arange(min(self.count, MOST_CLUSTERS))

    @cached_property
    def labels(self) -> ndarray:
        """As the model would give them, though a tied vote may fall otherwise."""
        model, drawn = self.result.model, self.drawn
        if self.own:
            return drawn["labels"]
        if isinstance(model, GraphModel):
            votes = _votes(model.cluster[drawn["anchors"]], drawn["votes"], self.count)
            labels = np.ravel(votes.argmax(axis=1))
        else:
            labels = model.cluster[drawn["prototype"]]
        return np.where(drawn["labels"] == NOISE, NOISE, labels)

    @cached_property
    def sizes(self) -> ndarray:
        """If most rows were drawn, those give the best estimates."""
        if self.own or not self.drawn or 2 * len(self.labels) < self.run.rows - self.run.skipped:
            return self.result.sizes
        sizes = np.bincount(self.labels + 1, self.drawn["weights"], self.count + 1)
        return np.rint(sizes[1:]).astype(np.int64)

    @cached_property
    def typical(self) -> Typical | None:
        notes, drawn = self.run.annotations, self.drawn
        if self.own and self.run.exemplars is not None:
            return Typical(self.run.exemplars, *map(notes.get, ("exemplar_ids", "exemplar_texts")))
        if not drawn:
            return None
        members, best = np.flatnonzero(self.labels >= 0), np.full((self.count, EXEMPLARS), -1)
        if len(members):
            found = Candidates(members, self.labels[members], self._misfit()[members])
            best = exemplar_table([found], self.count)
        ids, texts = (drawn[name][best] if name in drawn else None for name in ("ids", "texts"))
        return Typical(np.where(best < 0, -1, drawn["rows"][best]), ids, texts)

    def terms(self, kind: str) -> list[Terms]:
        if not (group := self.run.annotations.get(kind)):
            return []
        ranking = terms.Ranking(group["best"], group["inside"], group["outside"])
        if not self.own:
            groups, weights = csr_array(identity(self.count))[self.shown], self.drawn["weights"]
            ranking = terms.rank(kind, terms.unpacked(group), self.labels, weights, groups)
        return [
            [(group["names"][term], p, q) for term, p, q in zip(*row, strict=True) if term >= 0]
            for row in zip(*vars(ranking).values(), strict=True)
        ]

    @cached_property
    def by_source(self) -> ndarray | None:
        """At another level, a source's rows in each of the run's clusters are divided as its drawn
        rows there are, or as that cluster's are if it has none.
        """
        counts = self.run.annotations.get("sources")
        if self.own or counts is None or not self.run.sources:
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

    def _misfit(self) -> ndarray:
        """About each drawn row's d² to its cluster's centre, from the weighted mean of its anchors,
        or else from its prototype.
        """
        drawn, centers, graph = self.drawn, self.result.prepared_centers, self.result.anchors
        found, count = drawn["residual"].astype(float), len(self.labels)
        for some in np.array_split(np.arange(count), 1 + count * centers[0].size // AT_ONCE):
            if graph:
                votes = _votes(drawn["anchors"][some], drawn["votes"][some], len(graph.centers))
                places = votes @ graph.centers
            else:
                places = self.result.model.base.centers[drawn["prototype"][some]]
            found[some] += squared_norms(places - centers[self.labels[some]])
        return found


def _votes(choices: ndarray, weights: ndarray, count: int) -> csr_array:
    """Rows by `count` choices: the weight that each row gives each."""
    rows = np.repeat(np.arange(len(choices)), choices.shape[1])
    return csr_array((weights.ravel(), (rows, choices.ravel())), (len(choices), count))
