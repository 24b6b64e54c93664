"""One Parquet or Arrow file, as groups of rows that can be decoded in any order."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .cells import plain_type

log = logging.getLogger(__name__)

ARROW_FILE = b"ARROW1"


@dataclass(frozen=True)
class Part:
    schema: pa.Schema
    group_rows: list[int]
    # Of a group's number, some columns, the most rows to a batch, and hints for Parquet's decoder.
    batches: Callable[[int, list[str], int, dict[str, Any]], Iterator[pa.RecordBatch]]
    elements: Callable[[str], int] = lambda name: 0  # that it declares in a column's lists


def open_part(file: Path, kind: str) -> Part:
    try:
        if kind == "Parquet":
            return _parquet(file)
        with file.open("rb") as stream:
            indexed = stream.read(len(ARROW_FILE)) == ARROW_FILE
        return _arrow_file(file) if indexed else _arrow_stream(file)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{file}: {error}") from None


def _parquet(file: Path) -> Part:
    metadata = pq.read_metadata(file)
    schema = metadata.schema.to_arrow_schema()
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]

    def batches(number: int, columns: list[str], step: int, hints: Any) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(file, metadata=metadata, **hints) as source:
            yield from source.iter_batches(step, [number], columns)

    def elements(name: str) -> int:
        if name not in schema.names or not pa.types.is_nested(plain_type(schema.field(name).type)):
            return 0
        paths = (metadata.schema.column(leaf).path for leaf in range(metadata.num_columns))
        leaves = [leaf for leaf, path in enumerate(paths) if path.startswith(f"{name}.")]
        return sum(group.column(leaf).num_values for group in groups for leaf in leaves)

    return Part(schema, [group.num_rows for group in groups], batches, elements)


def _arrow_file(file: Path) -> Part:
    """Feather version 2 is the same format."""

    def batch(number: int, columns: Sequence[str]) -> pa.RecordBatch:
        with pa.OSFile(str(file)) as source:
            return pa.ipc.open_file(source, options=_only(schema, columns)).get_batch(number)

    with pa.memory_map(str(file)) as source:
        schema = pa.ipc.open_file(source).schema
        reader = pa.ipc.open_file(source, options=_only(schema, ()))
        rows = [reader.get_batch(number).num_rows for number in range(reader.num_record_batches)]
    return Part(schema, rows, _sliced(batch))


def _arrow_stream(file: Path) -> Part:
    """A stream has no index. Each batch is read as a stream of its own, after the schema and the
    dictionaries that came before it.
    """
    with pa.memory_map(str(file)) as source:
        messages = [(m.type, source.tell()) for m in pa.ipc.MessageReader.open_stream(source)]
        if messages and messages[-1][1] == source.size():
            log.warning("%s lacks the mark that ends an Arrow stream, so it may be cut short", file)
        source.seek(0)
        schema = pa.ipc.open_stream(source).schema
        source.seek(0)
        rows = [batch.num_rows for batch in pa.ipc.open_stream(source, options=_only(schema, ()))]
    spans: dict[bool, list[tuple[int, int]]] = {True: [], False: []}  # by whether it is a batch
    for (_, start), (kind, stop) in pairwise([("", 0), *messages]):
        spans[kind == "record batch"].append((start, stop))

    def batch(number: int, columns: Sequence[str]) -> pa.RecordBatch:
        own = spans[True][number]
        with pa.OSFile(str(file)) as source:
            wanted = [*(span for span in spans[False] if span < own), own]
            data = b"".join(source.read_at(stop - start, start) for start, stop in wanted)
        return pa.ipc.open_stream(data, options=_only(schema, columns)).read_next_batch()

    return Part(schema, rows, _sliced(batch))


def _only(schema: pa.Schema, columns: Sequence[str]) -> pa.ipc.IpcReadOptions:
    """With no columns Arrow would decode them all, so it gets one that is likely to be small."""
    plain = sorted(range(len(schema)), key=lambda i: not pa.types.is_primitive(schema[i].type))
    return pa.ipc.IpcReadOptions(
        included_fields=[*map(schema.get_field_index, columns)] or plain[:1]
    )


def _sliced(batch: Callable[[int, Sequence[str]], pa.RecordBatch]) -> Any:
    def batches(number: int, columns: list[str], step: int, _: Any) -> Iterator[pa.RecordBatch]:
        found = batch(number, columns)
        found.validate(full=True)  # Arrow trusts the offsets in its own files
        return (found.slice(start, step) for start in range(0, len(found), step))

    return batches
