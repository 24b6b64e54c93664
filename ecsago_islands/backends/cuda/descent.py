"""Takes rows down the tree, as `Descent` and `Cut` define it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cupy
import numpy as np
from numpy import ndarray

from ..passes import Cut, Descent, counting_cut
from .mixtures import Ranked
from .runtime import add_copies, download, launch, step_zeros, upload

# As `CudaAnchors.weighed_chunks`, for a stretch of the rows.
Weigh = Callable[[slice], Iterable[tuple[Any, ...]]]


def place(ranked: Ranked, descent: Descent, cut: Cut, weigh: Weigh) -> tuple[ndarray, ...]:
    """As `Passes.place`."""
    types = np.int32, np.float32, np.int32, np.float32
    found = [cupy.empty(len(ranked.rows), kind) for kind in types]
    tables = upload(cut.label, np.int32), upload(cut.leaf, np.int32)
    for chunk, *reached in _descents(ranked, descent, cut, weigh):
        count, results = len(reached[0]), (array[chunk] for array in found)
        _launch(
            "write_places", count, count, int(descent.labels_noise), *reached, *tables, *results
        )
    return tuple(map(download, found))


def tip_counts(ranked: Ranked, descent: Descent, weigh: Weigh) -> ndarray:
    counts = step_zeros(len(ranked.rows), 1, descent.tips)
    sums = descent.tips, len(counts), counts
    for _, *reached in _descents(ranked, descent, counting_cut(descent), weigh):
        count = len(reached[0])
        _launch("count_tips", count, count, int(descent.labels_noise), *reached, *sums)
    return download(add_copies(counts)).astype(np.int64).ravel()


def _descents(
    ranked: Ranked, descent: Descent, cut: Cut, weigh: Weigh
) -> Iterator[tuple[Any, ...]]:
    """One chunk after another, with each row's owner, tip, membership and remoteness."""
    family, start = upload(cut.family, np.int32), upload(descent.start, np.int32)
    nodes = upload(np.column_stack([descent.left, descent.first_tip, descent.end_tip]), np.int32)
    far2 = upload(descent.far2)
    if voters := descent.voters:
        of_anchors = upload(voters.tip, np.int32), upload(voters.floor2), upload(voters.far2)
        parting = upload(descent.parting, np.int32)
        tree = start, nodes, parting, parting.shape[1]
        tables = *tree, far2, *of_anchors, upload(cut.label, np.int32), upload(cut.depth)
    for chunk in ranked.chunks():
        count = chunk.stop - chunk.start
        reached = *cupy.empty((2, count), np.int32), *cupy.empty((2, count), np.float32)
        ranked.launch("start_descents", ranked.centers.terms, family, start, nodes, far2, *reached)
        for some, *lists in weigh(chunk):
            shape, own = lists[2].shape, (array[some] for array in reached)
            _launch("descend", shape[0], *shape, *lists, *tables, *own)
        yield chunk, *reached


def _launch(name: str, threads: int, *arguments: Any) -> None:
    launch(f"descent.cu:{name}", 1, threads, *arguments)
