"""HDF5 through Python files. That way a full disk is an ordinary OSError, and no lock is taken."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from ..utils.errors import InputError
from .atomic import atomically

TEXT = h5py.string_dtype()
LARGE_WRITE = 1 << 20  # bytes


class _WrittenBehind(io.BufferedRandom):
    """Sends each large write on to the disk at once, so that the last flush has little to do."""

    def __init__(self, path: Path) -> None:
        self._flusher = ThreadPoolExecutor(1)
        super().__init__(io.FileIO(path, "w+"))

    def write(self, data: Any) -> int:
        start, size = self.tell(), super().write(data)
        if size >= LARGE_WRITE and hasattr(os, "posix_fadvise"):
            advice = self.fileno(), start, size, os.POSIX_FADV_DONTNEED
            self._flusher.submit(os.posix_fadvise, *advice)
        return size

    def close(self) -> None:
        self._flusher.shutdown()
        super().close()


@contextmanager
def new_file(path: Path) -> Iterator[h5py.File]:
    """A file that appears at `path`, whole, once the block has ended well."""
    with atomically(path) as scratch, _WrittenBehind(scratch) as out, h5py.File(out, "w") as file:
        yield file


def write_group(group: h5py.Group, contents: Mapping[str, Any]) -> None:
    for name, value in contents.items():
        if isinstance(value, Mapping):
            write_group(group.create_group(name, track_order=True), value)
        else:
            group[name] = value


def read_group(group: h5py.Group) -> dict[str, Any]:
    contents = {}
    for name, node in group.items():
        if isinstance(node, h5py.Group):
            contents[name] = read_group(node)
        else:
            contents[name] = (node.asstr() if h5py.check_string_dtype(node.dtype) else node)[()]
    return contents


def storable(texts: Iterable[str]) -> list[str]:
    """HDF5's strings end at a zero byte, so one inside a text is replaced."""
    return [text.replace("\0", "\ufffd") for text in texts]


def check_version(kind: str, found: int, known: int) -> None:
    if found > known:
        raise InputError(
            f"the {kind} has format version {found}, and this release reads up to {known}; "
            "upgrade ecsago-islands"
        )
