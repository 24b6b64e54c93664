"""Writes HDF5 through Python files. That way a full disk is an OSError, and no lock is taken."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from .atomic import Draft

TEXT = h5py.string_dtype()
LARGE_WRITE = 1 << 20  # bytes

Stream = io.FileIO | io.BytesIO


class _Output(io.FileIO):
    """HDF5 cannot close a file once a write has failed, and later crashes. So it is never told:
    what cannot be written is held in memory, until `check_written` raises the error.

    Each large write goes on to the disk at once, so that the last flush has little to do.
    """

    def __init__(self, path: Path, mode: str) -> None:
        self.failure: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []  # by place, oldest first
        self._flusher = ThreadPoolExecutor(1)
        super().__init__(path, mode)

    def write(self, data: Any) -> int:
        start, rest = self.tell(), memoryview(data).cast("B")
        size = len(rest)
        with self._noting_failure():
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        if rest:
            self._unwritten.append((start + size - len(rest), bytes(rest)))
        elif size >= LARGE_WRITE and hasattr(os, "posix_fadvise"):
            advice = self.fileno(), start, size, os.POSIX_FADV_DONTNEED
            self._flusher.submit(os.posix_fadvise, *advice)
        return size

    def truncate(self, size: int | None = None) -> int:
        with self._noting_failure():
            super().truncate(size)
        return size or 0

    def readinto(self, buffer: Any) -> int:
        start, out = self.tell(), memoryview(buffer).cast("B")
        found = super().readinto(out)
        if not self.failure:
            return found
        out[found:] = bytes(len(out) - found)
        for place, data in self._unwritten:
            low, high = max(start, place), min(start + len(out), place + len(data))
            if low < high:
                out[low - start : high - start] = data[low - place : high - place]
        return len(out)

    def close(self) -> None:
        self._flusher.shutdown()
        super().close()

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error


def check_written(stream: Stream) -> None:
    """Raise the error of any write that has failed, so that a long task ends early."""
    if isinstance(stream, _Output) and stream.failure:
        raise stream.failure


@contextmanager
def output_stream(path: Path, mode: str = "w+") -> Iterator[Stream]:
    """A file for `h5py.File` to write to."""
    with _Output(path, mode) as stream:
        try:
            yield stream
        except Exception:
            check_written(stream)  # which is then the cause
            raise
        check_written(stream)


@contextmanager
def new_file(path: Path) -> Iterator[Stream]:
    """A file that replaces any at `path`, whole, once the block has ended well."""
    with Draft(path, lambda: True).writing() as scratch, output_stream(scratch) as stream:
        yield stream


def write_group(group: h5py.Group, contents: Mapping[str, Any]) -> None:
    for name, value in contents.items():
        if isinstance(value, Mapping):
            write_group(group.create_group(name, track_order=True), value)
        else:
            group[name] = value


def storable(texts: Iterable[str]) -> list[str]:
    """HDF5's strings end at a zero byte, so one inside a text is replaced."""
    return [text.replace("\0", "\ufffd") for text in texts]
