"""The two kinds of checksum in results and checkpoints. docs/result-file.md describes both.

Those of the values stay true however the file is repacked. The seal is over the bytes, and is
checked before HDF5 parses them, since damage can make it loop for ever or crash.
"""

import json
import os
import struct
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import IO, Any
from zlib import crc32

import numpy as np
from zlib_ng.zlib_ng import crc32_combine

MAGIC = b"ECSAGO\x00\x01"
# Where the rows start, where their IDs start, and where those end; two CRC-32s; MAGIC.
SEAL = struct.Struct("<3Q2I8s")
READ_BYTES = 1 << 20


def checksum(value: Any, before: int = 0) -> int:
    """The CRC-32 of an array's bytes, or of texts in UTF-8 with a zero byte after each."""
    array = np.asarray(value, object if isinstance(value, str) else None, "C")
    if array.dtype.kind in "OU":
        return crc32("\0".join([*array.ravel().tolist(), ""]).encode(), before)
    return crc32(array.reshape(-1).view(np.uint8).data, before)


def joined(parts: Iterable[tuple[int, int]]) -> int:
    """The checksum of parts laid end to end, from each one's checksum and its length in bytes."""
    whole = 0
    for part, length in parts:
        whole = crc32_combine(whole, part, length)
    return whole


def flattened(contents: Mapping[str, Any], prefix: str = "/") -> Iterator[tuple[str, Any]]:
    """Each dataset with its full name."""
    for name, value in contents.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name}/")
        else:
            yield prefix + name, value


def with_checksums(
    attributes: Mapping[str, Any], contents: Mapping[str, Any], known: Mapping[str, int]
) -> dict[str, Any]:
    """The attributes and one more, which lists the checksums of those, of `contents` and others."""
    values = [*attributes.items(), *flattened(contents)]
    listed = {name: checksum(value) for name, value in values} | dict(known)
    return {**attributes, "checksums": json.dumps(listed)}


def check_values(
    attributes: Mapping[str, Any], contents: Mapping[str, Any], unread: Container[str]
) -> None:
    """Compare with the listed checksums, if there are any, but for the `unread` datasets."""
    values = {**attributes, **dict(flattened(contents))}
    for name, expected in json.loads(attributes.get("checksums", "{}")).items():
        if name.lstrip("/").partition(".")[0] in unread:
            continue
        if name not in values or checksum(values[name]) != expected:
            raise ValueError(
                f"{name} does not match its checksum; if it was edited on purpose, "
                "delete the attribute 'checksums'"
            )


def seal(stream: IO[bytes], rows: tuple[int, int, int] = (0, 0, 0)) -> None:
    """Append the seal to a finished HDF5 file. `rows` are the seal's three places."""
    start, ids, stop = rows
    end = stream.seek(0, os.SEEK_END)
    sums = _of_bytes(stream, (0, start), (stop, end)), _of_bytes(stream, (ids, stop))
    stream.seek(end)
    stream.write(SEAL.pack(*rows, *sums, MAGIC))


def seal_of(stream: IO[bytes]) -> tuple[int, ...] | None:
    """Its three places and two checksums."""
    end = stream.seek(0, os.SEEK_END) - SEAL.size
    stream.seek(max(end, 0))
    last = stream.read(SEAL.size)
    return SEAL.unpack(last)[:-1] if end >= 0 and last.endswith(MAGIC) else None


def reseal(stream: IO[bytes], earlier: tuple[int, ...]) -> None:
    """As `seal`, for a file whose rows lie where they did, with the same IDs."""
    start, ids, stop, _, of_ids = earlier
    end = stream.seek(0, os.SEEK_END)
    of_summary = _of_bytes(stream, (0, start), (stop, end))
    stream.seek(end)
    stream.write(SEAL.pack(start, ids, stop, of_summary, of_ids, MAGIC))


def is_sealed(stream: IO[bytes], with_ids: bool) -> bool:
    """Raises ValueError if the file has a seal and does not match it."""
    if not (found := seal_of(stream)):
        return False
    start, ids, stop, of_summary, of_ids = found
    end = stream.seek(0, os.SEEK_END) - SEAL.size
    if (
        not start <= ids <= stop <= end
        or _of_bytes(stream, (0, start), (stop, end)) != of_summary
        or (with_ids and _of_bytes(stream, (ids, stop)) != of_ids)
    ):
        raise ValueError("its bytes do not match their checksum")
    return True


def _of_bytes(stream: IO[bytes], *spans: tuple[int, int]) -> int:
    found = 0
    for start, stop in spans:
        stream.seek(start)
        for place in range(start, stop, READ_BYTES):
            found = crc32(stream.read(min(READ_BYTES, stop - place)), found)
    return found
