"""Labels the rows a block at a time, so that no rank need hold all labels."""

from collections.abc import Generator, Iterable
from contextlib import closing

import numpy as np

from ..backends.device import Backend
from ..mixture.model import Labelling, Model
from ..preprocess.cleaning import SKIPPED
from ..preprocess.prepared import Prepared
from ..utils.threads import ahead, thread_map
from .exemplars import Exemplars

Block = tuple[int, Labelling]  # its first row in the input, and one label for each row from there


def label_blocks(
    backend: Backend, prepared: Prepared, model: Model, exemplars: Exemplars | None = None
) -> Generator[Block, None, None]:
    """The blocks that cover `prepared`, skipped rows included. While the caller sends or stores
    one, a thread labels the next.
    """
    with closing(_blocks(backend, prepared, model, exemplars)) as blocks:
        yield from ahead(blocks)


def _blocks(
    backend: Backend, prepared: Prepared, model: Model, exemplars: Exemplars | None
) -> Generator[Block, None, None]:
    start = 0
    for part in backend.parts() if backend.shape[0] else [None]:
        block = model.label(part) if part else _no_rows(backend, model)
        first, gaps = prepared.gaps(start, start + len(block.labels))
        start += len(block.labels)
        if len(gaps):
            filled = (
                np.insert(a, gaps, SKIPPED if a.dtype == np.int32 else 0)
                for a in block.arrays().values()
            )
            block = Labelling(*filled)
        if exemplars and part:
            exemplars.add(first, block, part, gaps + np.arange(len(gaps)))
        yield first, block


def _no_rows(backend: Backend, model: Model) -> Labelling:
    """With the arrays that the model gives, which only labelling a row shows."""
    one = model.label(backend.with_rows(np.zeros((1, backend.shape[1]), np.float32)))
    return Labelling(*(array[:0] for array in one.arrays().values()))


def assembled(rows: int, blocks: Iterable[Block]) -> Labelling:
    """With no blocks, as on any rank but the first, it is empty."""
    whole: list[np.ndarray] = []
    for first, block in blocks:
        arrays = block.arrays().values()
        whole = whole or [np.empty(rows, array.dtype) for array in arrays]
        # Most of the time goes to touching fresh pages, which threads can share.
        targets = [array[first : first + len(block.labels)] for array in whole]
        thread_map(len(targets), np.copyto, targets, arrays)
    return Labelling(*whole or [np.empty(0, np.int32), np.empty(0, np.float32)])
