"""Numbers as they were read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from ...utils.errors import EmptyInput, InputError
from ...utils.limits import check_shape
from ...utils.watch import Watch
from .columns import Schema
from .sparse import is_sparse, row_values, sparse_rows
from .stored import StoredRows, Values, stretch

# Reads rows `start` to `stop` of a column, as an array of str objects. A missing cell is "".
Texts = Callable[[int, int], ndarray]


@dataclass(frozen=True)
class Sources:
    """The files of an input that has several, in the order of their rows."""

    names: tuple[str, ...]
    rows: ndarray  # in each

    def stretch(self, start: int, stop: int) -> "Sources":
        """With only those rows counted."""
        return Sources(self.names, np.diff(np.cumsum(self.rows).clip(start, stop), prepend=start))


def sources_of(files: Sequence[Path], rows: ndarray) -> Sources | None:
    return Sources(tuple(map(source_name, files)), rows) if len(files) > 1 else None


def source_name(file: Path) -> str:
    return str(file).encode(errors="replace").decode()


@dataclass(frozen=True)
class SingleCellData:
    """What a single-cell file holds beside the values that are clustered. Each function takes
    ascending row numbers.
    """

    genes: tuple[str, ...] = ()
    expression: Callable[[ndarray], Any] | None = None  # gives a SciPy CSR array, rows by genes
    umap: Callable[[ndarray], ndarray] | None = None  # gives an array of shape (rows, 2)
    symbols: tuple[str, ...] = ()  # of the genes, where those go by accessions

    @property
    def titles(self) -> tuple[str, ...]:
        return tuple(a or b for a, b in zip_longest(self.symbols, self.genes))


@dataclass(frozen=True)
class Embedding:
    """What shows whether the embeddings of two single-cell files have the same axes."""

    name: str
    loadings: int  # a checksum of those that the file keeps for it, or 0
    rows: tuple[int, ...]  # a checksum of each file's first rows
    centred: bool = False  # as it is if it was fitted to these very cells

    @property
    def marks(self) -> tuple[int, ...]:
        """Embeddings that share one of these have the same axes."""
        return (*filter(None, [self.loadings]), *self.rows)


@dataclass(frozen=True)
class Table:
    values: Values  # (rows, columns) of any real type and order
    source: str
    chosen: Schema | None = None  # None for all the columns of an input that names none
    ids: Texts | None = None
    truth: Texts | None = None
    id_name: str = "id"
    # The settings that the reader found by itself. The result keeps them for `predict`.
    read_as: Mapping[str, Any] = field(default_factory=dict)
    files: Watch = field(default_factory=Watch)  # that it comes from
    sources: Sources | None = None
    described: Texts | None = None  # the column of --describe
    cells: SingleCellData | None = None
    embedding: Embedding | None = None
    aliases: Mapping[str, str] = field(default_factory=dict)  # other names of its columns
    counters: tuple[str, ...] = ()  # columns that were left out for what their values show

    def __post_init__(self) -> None:
        if is_sparse(self.values):
            object.__setattr__(self, "values", sparse_rows(self.values))
        shape, dtype = self.values.shape, self.values.dtype
        if dtype.kind not in "biuf":
            raise InputError(f"{self.source} holds values of type {dtype}, not real numbers")
        if len(shape) != 2:
            raise InputError(f"{self.source} has shape {shape}, not rows by columns")
        if 0 in shape:
            raise EmptyInput(f"{self.source} is empty: its shape is {shape}")
        check_shape(shape, self.source)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @property
    def schema(self) -> Schema:
        return self.chosen or Schema((), tuple(range(self.shape[1])), self.shape[1])

    @property
    def stored(self) -> bool:
        """Whether the values are still in their file."""
        return isinstance(self.values, StoredRows)

    def share(self, rank: int, ranks: int) -> tuple[int, Values]:
        """The index of the first row in a rank's shard, and the shard's values."""
        start, stop = (len(self.values) * end // ranks for end in (rank, rank + 1))
        return start, stretch(self.values, start, stop)

    def batches(self, rows: int, first: int, last: int) -> Iterator[tuple[int, "Table"]]:
        """A stretch in parts of so many rows, each with its start, and read when it is reached.

        Of sparse rows, a part has as many more as take that memory.
        """
        rows *= (self.shape[1] + 64) // (min(row_values(self.values), self.shape[1]) + 64)
        for start in range(first, last, rows):
            stop = min(start + rows, last)
            ids = self.ids and held(self.ids(start, stop))
            part = Table(self.values[start:stop], self.source, self.chosen, ids, None, self.id_name)
            sources = self.sources and self.sources.stretch(start, stop)
            yield start, replace(part, sources=sources)


def held(texts: ndarray) -> Texts:
    return lambda start, stop: texts[start:stop]
