"""Labels the rows a block at a time, so that no rank need hold all labels."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from ..backends.device import Backend
from ..preprocess.preparation import SKIPPED, Prepared
from .exemplars import Exemplars
from .model import Labelling, Model

Block = tuple[int, Labelling]  # its first row in the input, and one label for each row from there


def label_blocks(
    backend: Backend, prepared: Prepared, model: Model, exemplars: Exemplars | None = None
) -> Generator[Block, None, None]:
    """The blocks that cover `prepared`, skipped rows included. While the caller sends or stores
    one, a thread labels the next.
    """
    blocks = _blocks(backend, prepared, model, exemplars)
    with closing(blocks), ThreadPoolExecutor(1) as labeller:
        coming = labeller.submit(next, blocks, None)
        while block := coming.result():
            coming = labeller.submit(next, blocks, None)
            yield block


def _blocks(
    backend: Backend, prepared: Prepared, model: Model, exemplars: Exemplars | None
) -> Generator[Block, None, None]:
    start, nothing = 0, Labelling(np.empty(0, np.int32), np.empty(0, np.float32))
    for part in backend.parts() if backend.shape[0] else [None]:
        block = model.label(part) if part else nothing
        first, gaps = prepared.gaps(start, start + len(block.labels))
        start += len(block.labels)
        if len(gaps):
            labels = np.insert(block.labels, gaps, SKIPPED)
            block = Labelling(labels, np.insert(block.membership, gaps, 0))
        if exemplars and part:
            exemplars.add(first, block, part, gaps + np.arange(len(gaps)))
        yield first, block


def assembled(rows: int, blocks: Iterable[Block]) -> Labelling:
    whole = Labelling(np.empty(rows, np.int32), np.empty(rows, np.float32))
    for first, block in blocks:
        place = slice(first, first + len(block.labels))
        whole.labels[place], whole.membership[place] = block.labels, block.membership
    return whole
