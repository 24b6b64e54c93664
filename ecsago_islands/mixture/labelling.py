"""Labels the rows a block at a time, so that no rank need hold all labels."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..backends.passes import Backend
from ..parallel import wire
from ..parallel.rows import Holding
from ..preprocess.preparation import SKIPPED, Prepared
from .model import Labelling, Model, label_rows

Block = tuple[int, Labelling]  # its first row in the input, and one label for each row from there


def local_blocks(backend: Backend, prepared: Prepared, model: Model) -> Iterator[Block]:
    """The blocks that cover this rank's stretch of the input, skipped rows included."""
    start = 0
    found = map(lambda part: label_rows(part, model), backend.parts())  # noqa: C417 (holds no part)
    nothing = [Labelling(np.empty(0, np.int32), np.empty(0, np.float32))]
    for usable in found if backend.shape[0] else nothing:
        first, gaps = prepared.gaps(start, start + len(usable.labels))
        start += len(usable.labels)
        if len(gaps):
            labels = np.insert(usable.labels, gaps, SKIPPED)
            yield first, Labelling(labels, np.insert(usable.membership, gaps, 0))
        else:
            yield first, usable


def all_blocks(holding: Holding, prepared: Prepared, model: Model | None) -> Iterator[Block]:
    """Rank 0 has the model, and gets every block. Every rank must run this to its end."""
    if not holding.sharded:
        yield from local_blocks(holding.local, prepared, model) if model else ()
        return
    comm = holding.comm
    mine = local_blocks(holding.local, prepared, wire.decode(comm.broadcast(wire.encode(model))))
    while any(comm.share(bool(block := next(mine, None)))):
        yield from filter(None, map(wire.decode, comm.collect(wire.encode(block))))


def assembled(rows: int, blocks: Iterable[Block]) -> Labelling:
    whole = Labelling(np.empty(rows, np.int32), np.empty(rows, np.float32))
    for first, block in blocks:
        place = slice(first, first + len(block.labels))
        whole.labels[place], whole.membership[place] = block.labels, block.membership
    return whole
