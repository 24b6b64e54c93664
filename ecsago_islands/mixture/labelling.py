"""Labels the rows a block at a time, so that no rank need hold all labels."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from ..backends.device import Backend
from ..preprocess.preparation import SKIPPED, Prepared
from .model import Labelling, Model

Block = tuple[int, Labelling]  # its first row in the input, and one label for each row from there


def label_blocks(
    backend: Backend, prepared: Prepared, model: Model
) -> Generator[Block, None, None]:
    """The blocks that cover `prepared`, skipped rows included. While the caller sends or stores
    one, a thread labels the next.
    """
    blocks = _blocks(backend, prepared, model)
    with closing(blocks), ThreadPoolExecutor(1) as labeller:
        coming = labeller.submit(next, blocks, None)
        while block := coming.result():
            coming = labeller.submit(next, blocks, None)
            yield block


def _blocks(backend: Backend, prepared: Prepared, model: Model) -> Generator[Block, None, None]:
    start = 0
    nothing = [Labelling(np.empty(0, np.int32), np.empty(0, np.float32))]
    for usable in map(model.label, backend.parts()) if backend.shape[0] else nothing:
        first, gaps = prepared.gaps(start, start + len(usable.labels))
        start += len(usable.labels)
        if len(gaps):
            labels = np.insert(usable.labels, gaps, SKIPPED)
            yield first, Labelling(labels, np.insert(usable.membership, gaps, 0))
        else:
            yield first, usable


def assembled(rows: int, blocks: Iterable[Block]) -> Labelling:
    whole = Labelling(np.empty(rows, np.int32), np.empty(rows, np.float32))
    for first, block in blocks:
        place = slice(first, first + len(block.labels))
        whole.labels[place], whole.membership[place] = block.labels, block.membership
    return whole
