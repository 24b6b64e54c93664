"""The passes that follow from each row's likeliest components."""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..passes import (
    TOP_K,
    Components,
    MixtureSums,
    Moments,
    OverlapGraph,
    component_lengths,
    unit_lengths,
)
from .ranking import Centers, Wanted, ranked_chunks
from .runtime import NULL, add_copies, download, launch, step_zeros, upload


class Ranked:
    """Rows and a mixture. `chunks` ranks the rows, and `launch` runs a kernel on the latest."""

    def __init__(self, rows: Any, mixture: Components, wanted: Wanted, threads: int) -> None:
        self.rows, self.mixture, self.wanted = rows, mixture, wanted
        self.centers = Centers(mixture, threads)
        self.count = len(mixture.centers)

    def chunks(self) -> Iterator[slice]:
        for chunk, names, nlls in ranked_chunks(self.rows, self.centers, self.wanted):
            self._places = names, nlls
            yield chunk

    def launch(self, name: str, *arguments: Any) -> None:
        n_rows = len(self._places[0])
        inputs = *self._places, n_rows, np.float32(self.wanted.noise_nll)
        launch(f"mixtures.cu:{name}", self.rows.shape[1], n_rows, *inputs, *arguments)


def owners(ranked: Ranked, cluster: Any = NULL) -> tuple[Any, Any]:
    """Each row's owner, and the responsibility of its `cluster`, or else its nll."""
    owner, value = cupy.empty(len(ranked.rows), np.int32), cupy.empty(len(ranked.rows), np.float32)
    for chunk in ranked.chunks():
        ranked.launch("write_owners", cluster, owner[chunk], value[chunk])
    return owner, value


def nearest_moments(ranked: Ranked, sigma2: ndarray) -> Moments:
    moments = MomentSums(ranked, unit_lengths(sigma2), upload(-0.5 / sigma2))
    for chunk in ranked.chunks():
        moments.add(chunk)
    return moments.total()[0]


def mixture_sums(ranked: Ranked) -> MixtureSums:
    moments, overlaps = MomentSums(ranked, component_lengths(ranked.mixture)), OverlapTable(ranked)
    for chunk in ranked.chunks():
        moments.add(chunk)
        overlaps.add()
    return MixtureSums(*moments.total(), overlaps.graph())


class MomentSums:
    """Exact sums, in units of each component's length. `falloff` is as in mixtures.cu."""

    def __init__(self, ranked: Ranked, lengths: ndarray, falloff: Any = NULL) -> None:
        self.ranked, self.scales = ranked, (upload(lengths), falloff)
        self.steps = step_zeros(len(ranked.rows), ranked.count + 1, ranked.centers.columns + 2)
        one_step = Moments.from_steps(np.ones((ranked.count + 1, 3)), np.append(lengths, 1))
        self.units = upload(one_step.sums, np.float64)

    def add(self, chunk: slice) -> None:
        ranked = self.ranked
        points = ranked.rows[chunk], ranked.centers.points, ranked.centers.terms
        sums = ranked.count, len(self.steps), self.steps
        ranked.launch("add_moments", *points, *self.scales, *sums)

    def total(self) -> tuple[Moments, float]:
        """Also the noise's weight."""
        sums = download(add_copies(self.steps, self.units))
        return Moments(sums[:-1]), sums[-1, -2]


class OverlapTable:
    """The overlap graph, as a hash table with room for every pair that the rows could name."""

    def __init__(self, ranked: Ranked) -> None:
        self.ranked, n_rows, count = ranked, len(ranked.rows), ranked.count
        most = count + min(n_rows * TOP_K * (TOP_K - 1), count * (count - 1)) // 2
        self.keys, self.list = (
            cupy.zeros(most * 5 // 4 + 1, np.int64),
            cupy.zeros(most + 1, np.int64),
        )
        self.sums = step_zeros(n_rows, len(self.keys), 2)
        self.table = len(self.keys), len(self.sums), self.keys, self.sums

    def add(self) -> None:
        self.ranked.launch("add_overlaps", self.ranked.count, *self.table, self.list)

    def graph(self) -> OverlapGraph:
        count = int(self.list[:1].get()[0])
        listed, fields = self.list[1 : count + 1], cupy.empty((4, count), np.int64)
        if count > 1:
            listed.sort()
        arguments = listed, count, *self.table, fields[:2], fields[2:]
        launch("mixtures.cu:read_overlaps", self.ranked.centers.columns, count, *arguments)
        found = download(fields)
        return OverlapGraph(*found[:2], *found[2:].view(np.float64))
